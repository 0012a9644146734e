"""`Layer`, its containers, and its saved state."""

import copy
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from paddle import dygraph as dg
from paddle import fluid
from paddle._core import Error

ENVIRONMENT = os.environ | {"PYTHONPATH": str(Path(dg.__file__).parents[2])}


class MyNet(dg.Layer):
    def __init__(self):
        super().__init__()
        self.scale = self.create_parameter([1], fluid.initializer.Constant(2))
        self.body = dg.Sequential(dg.Linear(2, 3), dg.Linear(3, 2))
        self.again = self.body[0]

    def forward(self, x):
        return self.body(x) * self.scale


class Echo(dg.Layer):
    def forward(self, *inputs):
        return inputs


def names(pairs):
    return [name for name, _ in pairs]


def values(layer):
    return [parameter.numpy().tolist() for parameter in layer.parameters()]


def test_names_count_from_0_in_each_guard():
    for _ in range(2):
        with dg.guard(fluid.CPUPlace()):
            layers = [MyNet(), MyNet(), dg.Layer("own"), dg.Conv2DTranspose(1, 1, 1)]
            expected = ["my_net_0", "my_net_1", "own_0", "conv2d_transpose_0"]
            assert [layer.full_name() for layer in layers] == expected
            assert [p.name for p in layers[0].again.parameters()] == [
                "linear_0.w_0",
                "linear_0.b_0",
            ]
            variable = layers[0].create_variable("count", True, "int64")
            assert (variable.name, variable.persistable) == ("my_net_0.count", True)
            assert variable.dtype == "int64"


def test_train_and_eval_reach_every_sublayer():
    net = MyNet()
    net.eval()
    assert {layer.training for layer in [net, *net.sublayers()]} == {False}
    net.train()
    assert {layer.training for layer in [net, *net.sublayers()]} == {True}


def test_a_call_runs_hooks_in_order_and_builds_once():
    log = []

    class Lazy(Echo):
        def _build_once(self, x):
            log.append(f"built for {x}")

    layer = Lazy()
    doubling = layer.register_forward_pre_hook(lambda _, inputs: inputs[0] * 2)
    layer.register_forward_pre_hook(lambda _, inputs: log.append(inputs))
    layer.register_forward_post_hook(lambda _, inputs, output: output[0] + 1)
    once = layer.register_forward_post_hook(lambda *seen: log.append(seen) or once.remove())
    assert layer(3) == 7
    doubling.remove()
    doubling.remove()
    assert layer(3) == 4
    assert log == [(6,), "built for 6", (layer, (6,), 7), (3,)]


def test_the_base_has_no_forward_or_backward():
    with pytest.raises(NotImplementedError):
        dg.Layer()(1)
    with pytest.raises(ValueError, match="on the loss"):
        dg.Layer().backward()


def test_assignment_registers_and_del_removes():
    net = MyNet()
    for name, wrong in [("scale", 1), ("scale", Echo()), ("scale", dg.ones([1])), ("body", "x")]:
        with pytest.raises(TypeError, match=name):
            setattr(net, name, wrong)
    net.scale = None
    del net.body
    assert net.scale is None and not hasattr(net, "body")
    assert names(net.named_parameters()) == ["again.weight", "again.bias"]
    net.again = net.create_parameter([2], is_bias=True)
    assert names(net.named_parameters()) == ["again"] and net.sublayers() == []
    assert net.create_parameter([2], attr=False) is None
    with pytest.raises(TypeError, match="expected a Layer"):
        net.add_sublayer("x", 3)
    with pytest.raises(AttributeError):
        del net.absent

    early = dg.Layer.__new__(dg.Layer)
    early.plain = 1
    for value in [Echo(), net.again]:
        with pytest.raises(ValueError, match="__init__"):
            early.x = value


def test_lists_have_dotted_names_and_shared_objects_once():
    net = MyNet()
    net.body[1].tied = net.scale
    expected = ["scale", "body.0.weight", "body.0.bias", "body.1.weight", "body.1.bias"]
    assert names(net.named_parameters()) == expected
    assert names(net.named_parameters("n", include_sublayers=False)) == ["n.scale"]
    assert names(net.named_sublayers()) == ["body", "body.0", "body.1"]
    assert names(net.named_sublayers("n", include_self=True))[:2] == ["n", "n.body"]
    assert list(net.state_dict()) == [*expected, "body.1.tied", "again.weight", "again.bias"]
    state = {"mine": 1}
    assert net.state_dict(state, False, "n.") is state and list(state) == ["mine", "n.scale"]


def test_clear_gradients_leaves_the_frozen_ones():
    net = MyNet()
    net(dg.ones([1, 2])).sum().backward()
    net.scale.trainable = False
    net.clear_gradients()
    assert net.scale.gradient().any() and not net.again.weight.gradient().any()


def test_set_dict_takes_all_or_nothing():
    net, other = MyNet(), MyNet()
    before, state = values(net), other.state_dict()
    with pytest.raises(RuntimeError, match="'body.1.bias'"):
        net.set_dict({key: value for key, value in state.items() if key != "body.1.bias"})
    with pytest.raises(ValueError, match=r"'body.1.weight' has the shape \[2, 3\]"):
        net.set_dict(state | {"body.1.weight": np.zeros((2, 3))})
    assert values(net) == before != values(other)
    with pytest.warns(UserWarning, match="'spare'"):
        net.load_dict(state | {"spare": 0})
    assert values(net) == values(other)
    net.set_dict({net.scale.name: [5]}, include_sublayers=False, use_structured_name=False)
    assert net.scale.item() == 5


def test_a_deep_copy_has_parameters_of_its_own():
    net, x = MyNet(), dg.ones([1, 2])
    twin = copy.deepcopy(net)
    twin.scale.set_value([4])
    assert twin.again is twin.body[0] is not net.again and twin.parameters()[0] is twin.scale
    assert_array_equal(twin(x).numpy(), 2 * net(x).numpy())


def test_containers():
    a, b, c = Echo(), Echo(), Echo()
    layers = dg.LayerList([a, b]).append(c)
    del layers[0]
    layers.insert(1, a)
    assert list(layers) == layers.sublayers() == [b, a, c] and layers[-1] is c
    assert names(layers.named_sublayers()) == ["0", "1", "2"] and list(layers[1:]) == [a, c]
    with pytest.raises(IndexError):
        layers[3]
    named = dg.Sequential(("first", a), ("second", b))
    assert named["second"] is named[1] is named.second is b and named(1) == ((1,),)
    weights = dg.ParameterList([a.create_parameter([2])]).append(a.create_parameter([3]))
    assert names(weights.named_parameters()) == ["0", "1"] and weights[-1].shape == [3]


@pytest.mark.parametrize(
    ("initializer", "deviation", "bound"),
    [
        (None, (2 / 300) ** 0.5, (6 / 300) ** 0.5),
        (fluid.initializer.MSRA(), 0.1, (6 / 200) ** 0.5),
        (fluid.initializer.Xavier(uniform=False, fan_in=100), 0.1, 1),
        (fluid.initializer.TruncatedNormal(scale=2), 1.76, 4),
    ],
)
def test_initial_values(initializer, deviation, bound):
    drawn = dg.Linear(200, 100, fluid.ParamAttr(initializer=initializer)).weight.numpy()
    assert drawn.std() == pytest.approx(deviation, rel=0.03) and abs(drawn).max() <= bound


def test_a_saved_state_resumes_to_the_same_bits(tmp_path):
    def make():
        net = MyNet()
        return net, dg.Adam(dg.ExponentialDecay(0.1, 2, 0.5), parameter_list=net.parameters())

    def train(net, optimizer):
        for _ in range(3):
            loss = net(dg.ones([1, 2])).sum()
            loss.backward()
            optimizer.minimize(loss)
            net.clear_gradients()
        return values(net)

    first, second = make(), make()
    train(*first)
    for part in first:
        dg.save_dygraph(part.state_dict(), tmp_path / "new/net")
    assert sorted(os.listdir(tmp_path / "new")) == ["net.pdopt", "net.pdparams"]
    states = dg.load_dygraph(tmp_path / "new/net")
    for part, state in zip(second, states, strict=True):
        part.set_dict(state)
    assert train(*first) == train(*second)
    with pytest.raises(RuntimeError, match="first_moment"):
        dg.SGD(0.1, first[0].parameters()).set_dict(states[1])


def test_version_1_still_loads():
    state, of_optimizer = dg.load_dygraph(Path(__file__).parent / "data/linear_v1", True)
    layer = dg.Linear(2, 1)
    optimizer = dg.Momentum(1, 0.5, layer.parameters())
    layer.set_dict(state)
    optimizer.set_dict(of_optimizer)
    assert state["StructuredToParameterName@@"]["bias"] == "linear_0.b_0"
    assert values(layer) == [[[0], [-1]], [-1]]
    layer(dg.zeros([1, 2])).backward()
    optimizer.step()
    assert values(layer) == [[[-0.5], [-2]], [-2.5]]


def test_bad_files_are_refused_and_a_failed_save_loses_nothing(tmp_path, monkeypatch):
    path = tmp_path / "net.pdparams"
    with pytest.raises(RuntimeError, match="there is no"):
        dg.load_dygraph(path)
    dg.save_dygraph({"file": [1.5]}, path)
    with pytest.raises(TypeError, match="'w'"):
        dg.save_dygraph({"w": object()}, path)
    monkeypatch.setattr(os, "fsync", lambda _: os.close(-1))
    with pytest.raises(OSError):
        dg.save_dygraph({"w": [2]}, path)
    assert os.listdir(tmp_path) == [path.name]
    assert_array_equal(dg.load_dygraph(path)[0]["file"], [1.5])

    for content, message in [(path.read_bytes()[:-9], "damaged"), (pickle.dumps({}, 2), "pickle")]:
        path.write_bytes(content)
        with pytest.raises(Error, match=f"net.pdparams is (a )?{message}"):
            dg.load_dygraph(path)
    with path.open("wb") as file:
        np.savez(file, header=b'{"version": 2}')
    with pytest.raises(Error, match="version 2; expected 1"):
        dg.load_dygraph(path)


def test_eager_mode_loads_on_demand_and_has_fluids_paths(tmp_path):
    script = """
import sys, paddle, paddle.trainer_config_helpers
assert "paddle.dygraph" not in sys.modules
assert paddle.fluid.dygraph is paddle.dygraph
from paddle.fluid.dygraph.base import to_variable
from paddle.fluid.dygraph.layers import Layer
from paddle.fluid.optimizer import SGDOptimizer
from paddle.fluid.param_attr import ParamAttr
import paddle.fluid.dygraph.nn as nn
assert nn.Linear is paddle.dygraph.Linear
"""
    subprocess.run([sys.executable, "-c", script], env=ENVIRONMENT, cwd=tmp_path, check=True)


PARALLEL = """
import numpy as np
from paddle import dygraph as dg

class Lazy(dg.Layer):
    def __init__(self):
        super().__init__()
        self.first, self.unused = dg.Linear(3, 4, act="tanh"), dg.Linear(1, 1)
    def _build_once(self, x):
        self.late = self.create_parameter([4, 1])
    def forward(self, x):
        return self.first(x) @ self.late

place = dg.prepare_context(timeout=100)
dg.seed(1 + place.local_rank)
net = dg.DataParallel(Lazy(), place)
x = np.linspace(-1, 1, 24).reshape(8, 3)[place.local_rank :: place.nranks]
optimizer = dg.Momentum(0.1, 0.9)
rare = net.state_dict()["unused.weight"].sum()
for step in range(3):
    loss = net.scale_loss(((net(x) - 1) ** 2).mean() + rare)
    rare = 0
    loss.backward()
    net.apply_collective_grads()
    optimizer.minimize(loss, parameter_list=net.parameters())
    assert net.state_dict()["unused.weight"].has_gradient == (step == 0)
    net.clear_gradients()
assert net.state_dict()["unused.bias"].gradient() is None
dg.save_dygraph(net.state_dict(), f"{place.local_rank}_of_{place.nranks}")
"""


MPIRUN = ["mpirun", "-np", "2", "--oversubscribe", "--bind-to", "none", "--allow-run-as-root"]
MPIRUN += ["--mca", "plm", "isolated", "--mca", "pml", "ob1", "--mca", "btl", "self,vader"]


def test_a_process_that_ends_early_ends_the_job(tmp_path):
    script = PARALLEL.replace("range(3)", "range(1 + place.local_rank)")
    command = [*MPIRUN, sys.executable, "-c", script]
    done = subprocess.run(command, env=ENVIRONMENT, cwd=tmp_path, capture_output=True, timeout=240)
    assert done.returncode != 0
    assert b"process 1 sums 22 values of gradients, while process 0 ends" in done.stderr


def test_two_processes_train_as_one_does(tmp_path):
    for launcher in ([], MPIRUN):
        command = [*launcher, sys.executable, "-c", PARALLEL]
        subprocess.run(command, env=ENVIRONMENT, cwd=tmp_path, check=True, timeout=240)
    alone, first, second = (
        dg.load_dygraph(tmp_path / n)[0] for n in ("0_of_1", "0_of_2", "1_of_2")
    )
    assert "late" in alone
    for key, expected in alone.items():
        assert_array_equal(first[key], second[key])
        np.testing.assert_allclose(first[key], expected, atol=1e-6)
