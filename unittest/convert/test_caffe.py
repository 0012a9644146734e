"""Converted Caffe nets against Caffe's rules, written out in NumPy."""

import itertools
import math

import numpy as np
import pytest

from paddle import GradientMachine


def varint(number):
    return bytes([number]) if number < 128 else bytes([number % 128 + 128]) + varint(number // 128)


def field(number, content):
    return varint(8 * number + 2) + varint(len(content)) + content


def stored_layer(name, blobs):
    content = field(1, name.encode())
    for blob in blobs:
        shape = field(1, b"".join(map(varint, np.shape(blob))))
        content += field(7, field(7, shape) + field(5, np.asarray(blob, "<f4").tobytes()))
    return field(100, content)


class Net:
    """A prototxt and its weights, and for each top a function that gives it from the inputs."""

    def __init__(self, paddle, **inputs):
        self.paddle = paddle
        self.random = np.random.default_rng(1)
        self.text = "".join(
            f"input: '{name}' input_shape {{ dim: {list(shape)} }}\n"
            for name, shape in inputs.items()
        )
        self.weights = b""
        self.rules = {}

    def draw(self, *shape):
        return self.random.normal(size=shape).astype(np.float32)

    def layer(self, name, kind, bottoms, tops, options="", blobs=()):
        self.text += f"layer {{ name: '{name}' type: '{kind}' bottom: {bottoms} top: {tops} "
        self.text += options + " }\n"
        self.weights += stored_layer(name, blobs)

    def add(self, kind, options, rule, blobs=(), bottoms=("x",)):
        name = f"{kind}/{len(self.rules)}"
        self.layer(name, kind, list(bottoms), [name], options, blobs)
        self.rules[name] = lambda inputs: rule(*(inputs[bottom] for bottom in bottoms), *blobs)

    def convert(self, *flags):
        self.paddle.write("net.prototxt", self.text)
        (self.paddle.folder / "net.caffemodel").write_bytes(self.weights)
        files = ["--model=net.prototxt", "--weights=net.caffemodel", "--output=net.paddle"]
        return self.paddle.succeed("convert", *files, *flags)

    def predict_flags(self, inputs):
        np.savez(self.paddle.folder / "in.npz", **{k: np.float32(v) for k, v in inputs.items()})
        return ["predict", "--model=net.paddle", "--input=in.npz", "--output=out.npz"]

    def check(self, *batches):
        self.convert()
        for inputs in batches:
            self.paddle.succeed(*self.predict_flags(inputs))
            with np.load(self.paddle.folder / "out.npz") as found:
                assert set(found) == set(self.rules)
                for name, rule in self.rules.items():
                    wanted = np.asarray(rule(inputs))
                    line = next(line for line in self.text.splitlines() if f"'{name}'" in line)
                    assert found[name].shape == wanted.shape, line
                    np.testing.assert_allclose(found[name], wanted, 2e-4, 2e-5, err_msg=line)


def window_options(kernel, stride, pad):
    settings = {"kernel": kernel, "stride": stride, "pad": pad}
    return " ".join(f"{name}_h: {h} {name}_w: {w}" for name, (h, w) in settings.items())


def pooled(x, kernel, stride, pad, is_max, rounded=math.ceil):
    windows = []
    for length, k, s, p in zip(x.shape[2:], kernel, stride, pad, strict=True):
        count = rounded((length + 2 * p - k) / s) + 1
        count -= any(pad) and (count - 1) * s >= length + p
        windows.append([(i * s - p, min(i * s - p + k, length + p)) for i in range(count)])
    y = np.empty((*x.shape[:2], *map(len, windows)))
    for (i, (a, b)), (j, (c, d)) in itertools.product(*map(enumerate, windows)):
        part = x[:, :, max(a, 0) : b, max(c, 0) : d]
        y[:, :, i, j] = part.max((2, 3)) if is_max else part.sum((2, 3)) / (b - a) / (d - c)
    return y


def test_pools_count_and_divide_as_caffe_does(paddle):
    net = Net(paddle, x=(2, 3, 7, 8))
    while len(net.rules) < 60:
        kernel, stride = net.random.integers(1, 6, 2), net.random.integers(1, 5, 2)
        pad = net.random.integers(kernel) * net.random.integers(2)
        is_max, is_ceil = net.random.integers(2), net.random.integers(4) > 0
        if is_ceil and not any(pad) and any(stride > kernel):
            continue
        settings = kernel, stride, pad, is_max, math.ceil if is_ceil else math.floor
        modes = f"pool: {'MAX' if is_max else 'AVE'} round_mode: {'CEIL' if is_ceil else 'FLOOR'}"
        options = f"pooling_param {{ {modes} {window_options(kernel, stride, pad)} }}"
        net.add("Pooling", options, lambda x, settings=settings: pooled(x, *settings))
    net.add(
        "Pooling",
        "pooling_param { pool: AVE kernel_size: 11 stride: 7 }",
        lambda x: x.mean((2, 3), keepdims=True),
    )
    net.add(
        "Pooling", "pooling_param { global_pooling: true }", lambda x: x.max((2, 3), keepdims=True)
    )
    net.check({"x": net.draw(2, 3, 7, 8) - 3}, {"x": net.draw(1, 2, 10, 5) - 3})


def test_an_empty_last_window_is_refused_for_any_size(paddle):
    net = Net(paddle, x=(1, 1, 5, 5))
    net.add("Pooling", "pooling_param { kernel_size: 1 stride: 2 }", lambda x: x[..., ::2, ::2])
    net.check({"x": net.draw(1, 1, 7, 3)})
    error = paddle.fail(*net.predict_flags({"x": net.draw(1, 1, 5, 6)}))
    assert "Pooling/0" in error and "the last window along axis 3 starts at 6" in error


def convolved(x, weight, bias, stride, pad, dilation, groups, is_transposed):
    spans = dilation * (np.array(weight.shape[2:]) - 1) + 1
    if is_transposed:
        small = np.array(x.shape[2:])
        y = np.zeros((len(x), len(bias), *(stride * (small - 1) + spans)))
    else:
        x = np.pad(x, [(0, 0), (0, 0), *((p, p) for p in pad)])
        small = (x.shape[2:] - spans) // stride + 1
        y = np.zeros((len(x), len(bias), *small))
    parts = np.split(x, groups, 1), np.split(weight, groups), np.split(y, groups, 1)
    for source, filters, target in zip(*parts, strict=True):
        for tap in np.ndindex(weight.shape[2:]):
            first = tap * dilation
            places = (..., *map(slice, first, first + (small - 1) * stride + 1, stride))
            if is_transposed:
                target[places] += np.einsum("nchw,co->nohw", source, filters[(..., *tap)])
            else:
                target += np.einsum("nchw,oc->nohw", source[places], filters[(..., *tap)])
    if is_transposed:
        y = y[(..., *map(slice, pad, y.shape[2:] - pad))]
    return y + bias[:, None, None]


def test_convolutions_in_both_directions(paddle):
    net = Net(paddle, x=(2, 4, 7, 8))
    for index in range(30):
        kernel, stride, pad = (net.random.integers(least, least + 3, 2) for least in (1, 1, 0))
        dilation, groups = net.random.integers(1, 3, 2), net.random.choice([1, 2, 4])
        is_transposed = index % 2 == 1
        channels = (4, 8 // groups) if is_transposed else (8, 4 // groups)
        settings = stride, pad, dilation, groups, is_transposed
        net.add(
            "Deconvolution" if is_transposed else "Convolution",
            f"convolution_param {{ num_output: 8 group: {groups} dilation: {dilation.tolist()} "
            f"{window_options(kernel, stride, pad)} }}",
            lambda *arrays, settings=settings: convolved(*arrays, *settings),
            [net.draw(*channels, *kernel) / 4, net.draw(8)],
        )
    net.check({"x": net.draw(2, 4, 7, 8)}, {"x": net.draw(3, 4, 9, 5)})


def test_layers_that_keep_the_shape(paddle):
    net = Net(paddle, x=(2, 3, 4, 5), y=(2, 3, 4, 5), plane=(4, 5), one=())

    def across(x, k, alpha):
        padded = np.pad(x * x, [(0, 0), (2, 2), (0, 0), (0, 0)])
        return x * (k + alpha * sum(padded[:, i : i + 3] for i in range(5)) / 5) ** -0.75

    def within(x):
        return x * (1 + 2 * pooled(x * x, (3, 3), (1, 1), (1, 1), False)) ** -0.5

    def on_batch(x, *_):
        axes = {"axis": (0, 2, 3), "keepdims": True}
        return (x - x.mean(**axes)) / np.sqrt(x.var(**axes) + 1e-5)

    def stored(x, mean, variance, factor):
        return ((x.T - mean[:, None] / factor) / np.sqrt(variance[:, None] / factor + 1e-5)).T

    statistics = [net.draw(3), 1 + net.draw(3) ** 2, np.float32([3])]
    net.add("BatchNorm", "", stored, statistics)
    net.add("BatchNorm", "phase: TRAIN", on_batch, statistics)
    net.add("BatchNorm", "batch_norm_param { use_global_stats: false }", on_batch, statistics)
    net.add(
        "BatchNorm", "phase: TRAIN batch_norm_param { use_global_stats: 1 }", stored, statistics
    )
    net.add("BatchNorm", "batch_norm_param { eps: 4 }", lambda x, *_: x / 2, [*statistics[:2], [0]])
    for k, alpha in [(0, 0.5), (1, 0.5), (2, 0.5), (9, -0.5)]:
        options = f"lrn_param {{ alpha: {alpha} k: {k} }}"
        net.add("LRN", options, lambda x, k=k, alpha=alpha: across(x, k, alpha))
    options = "norm_region: WITHIN_CHANNEL local_size: 3 alpha: 2 beta: 0.5 k: 9"
    net.add("LRN", f"lrn_param {{ {options} }}", within)
    for slope in (-0.5, 3):
        options = f"relu_param {{ negative_slope: {slope} }}"
        net.add("ReLU", options, lambda x, slope=slope: np.where(x > 0, x, x * slope))
    net.add("PReLU", "", lambda x, a: np.where(x > 0, x, x * a[:, None, None]), [net.draw(3)])
    net.add(
        "PReLU", "prelu_param { channel_shared: true }", lambda x, a: np.where(x > 0, x, x * a), [2]
    )
    net.add("ELU", "elu_param { alpha: -2 }", lambda x: np.where(x > 0, x, -2 * np.expm1(x)))
    net.add("Power", "power_param { power: 3 scale: 2 shift: -1 }", lambda x: (2 * x - 1) ** 3)
    net.add("Power", "power_param { power: -1 shift: -9 }", lambda x: 1 / (x - 9))
    net.add("Power", "power_param { power: 0 scale: 0 }", np.ones_like)
    net.add("Power", "power_param { power: 0.5 scale: 0 shift: 4 }", lambda x: 0 * x + 2)
    net.add("Dropout", "dropout_param { dropout_ratio: 0.7 }", lambda x: x)
    for axis in range(-1, 3):
        options = f"softmax_param {{ axis: {axis} }}"
        net.add("Softmax", options, lambda x, a=axis: np.exp(x) / np.exp(x).sum(a, keepdims=True))
    options = "eltwise_param { coeff: [2, -1, 0.5] }"
    net.add("Eltwise", options, lambda x, y, _: 2.5 * x - y, bottoms="xyx")
    net.add("Eltwise", "eltwise_param { operation: MAX coeff: [2, 3] }", np.maximum, bottoms="xy")
    net.add("Eltwise", "eltwise_param { operation: PROD }", np.multiply, bottoms="xx")
    net.add("Scale", "scale_param { axis: -2 }", np.multiply, bottoms=["x", "plane"])
    net.add(
        "Scale", "scale_param { bias_term: true }", lambda x, a, b: x * a + b, [3], ["x", "one"]
    )
    net.add("Scale", "scale_param { num_axes: 0 axis: 7 }", np.multiply, [-2])
    net.add("Bias", "bias_param { axis: 0 }", np.add, bottoms="xy")
    net.add("Bias", "", lambda x, b: x + b[:, None, None], [net.draw(3)])
    net.check(
        *(
            {"x": net.draw(*shape), "y": net.draw(*shape), "plane": net.draw(*shape[2:]), "one": 7}
            for shape in [(2, 3, 4, 5), (1, 3, 2, 6)]
        )
    )


def test_large_inputs_do_not_overflow(paddle):
    net = Net(paddle, x=(1, 4))
    net.add("Sigmoid", "", lambda x: x > 0)
    net.add("TanH", "", np.sign)
    net.add("ELU", "", lambda x: np.maximum(x, -1))
    net.add("AbsVal", "", np.abs)
    net.add("Softmax", "", lambda x: x == x.max())
    net.check({"x": np.float32([[-1e30, -200, 200, 1e30]])})


def test_layers_that_change_the_shape(paddle):
    net = Net(paddle, x=(2, 3, 4, 6), small=(1, 2, 3, 2))

    def reshape(options, shape):
        net.add("Reshape", f"reshape_param {{ {options} }}", lambda x: x.reshape(shape(*x.shape)))

    def crop(options, offsets):
        def cropped(x, like):
            ends = np.add(offsets, like.shape[-len(offsets) :])
            return x[(..., *map(slice, offsets, ends))]

        net.add("Crop", f"crop_param {{ {options} }}", cropped, bottoms=["x", "small"])

    reshape("shape { dim: [-1, 0] }", lambda n, c, h, w: (-1, c))
    reshape("shape { dim: 1 } axis: -1", lambda n, c, h, w: (n, c, h, w, 1))
    reshape("shape { dim: 1 } num_axes: 0", lambda n, c, h, w: (1, n, c, h, w))
    reshape("shape { dim: [0, 2, -1] } axis: -3", lambda n, c, h, w: (n, c, h, 2, -1))
    reshape("shape { dim: -1 } axis: 1 num_axes: 2", lambda n, c, h, w: (n, -1, w))
    crop("", [0, 0])
    crop("axis: 0 offset: 1", [1, 1, 1, 1])
    crop("axis: -3 offset: [1, 0, 2]", [1, 0, 2])
    net.add("Flatten", "flatten_param { axis: 0 }", np.ravel)
    options = "flatten_param { axis: 0 end_axis: -3 }"
    net.add("Flatten", options, lambda x: x.reshape(-1, *x.shape[2:]))
    net.add("Concat", "concat_param { concat_dim: 0 }", lambda *x: np.vstack(x), bottoms="xx")
    net.add("Concat", "concat_param { axis: -2 }", lambda *x: np.dstack(x), bottoms="xxx")
    options = "inner_product_param { num_output: 6 axis: -1 transpose: true bias_term: false }"
    net.add("InnerProduct", options, np.matmul, [net.draw(6, 6)])
    options = "inner_product_param { num_output: 6 axis: 3 }"
    net.add("InnerProduct", options, lambda x, w, b: x @ w.T + b, [net.draw(6, 6), net.draw(6)])
    net.layer("halves", "Slice", ["x"], ["front", "back"], "slice_param { slice_dim: 0 }")
    net.layer(
        "cut", "Slice", ["x"], ["a", "b", "c"], "slice_param { axis: -2 slice_point: [1, 3] }"
    )
    net.layer("hush", "Silence", ["front", "a", "b"], [])
    net.rules["back"] = lambda inputs: np.split(inputs["x"], 2)[1]
    net.rules["c"] = lambda inputs: inputs["x"][:, :, 3:]
    net.check(
        {"x": net.draw(2, 3, 4, 6), "small": net.draw(1, 2, 3, 2)},
        {"x": net.draw(4, 4, 5, 6), "small": net.draw(2, 1, 4, 3)},
    )


def test_arg_max_puts_the_last_of_equals_first(paddle):
    net = Net(paddle, x=(2, 4, 3, 5))

    def best(x, axis, k):
        places = np.flip(np.argsort(x, axis, kind="stable"), axis).take(range(k), axis)
        return places, np.take_along_axis(x, places, axis)

    for k, has_values in itertools.product((1, 2), (0, 1)):
        options = f"top_k: {k} out_max_val: {has_values}"
        for axis in (0, 1, -1):
            net.add(
                "ArgMax",
                f"argmax_param {{ {options} axis: {axis} }}",
                lambda x, axis=axis, k=k, part=has_values: best(x, axis, k)[part],
            )
        net.add(
            "ArgMax",
            f"argmax_param {{ {options} }}",
            lambda x, k=k, parts=1 + has_values: np.stack(
                best(x.reshape(len(x), -1, 1), 1, k)[:parts], 1
            ),
        )
    net.check({"x": net.draw(2, 4, 3, 5).round()}, {"x": net.draw(3, 4, 2, 2).round()})


def test_losses_and_accuracies_leave_out_the_ignored_label(paddle):
    net = Net(paddle, x=(2, 4, 3, 5), label=(2, 1, 3, 5))

    def own_scores(x, label):
        return np.take_along_axis(x, label % 255, 1)

    def loss(x, label, divisor):
        x = np.float64(x) - x.max(1, keepdims=True)
        chances = own_scores(np.exp(x) / np.exp(x).sum(1, keepdims=True), label)[label != 255]
        return -np.log(np.maximum(chances, np.finfo("f4").tiny)).sum() / max(1, divisor(label))

    def accuracy(x, label, k):
        hits = ((x >= own_scores(x, label)).sum(1, keepdims=True) <= k)[label != 255]
        return hits.sum() / max(1, hits.size)

    divisors = {
        "": lambda label: (label != 255).sum(),
        "normalization: FULL normalize: false": np.size,
        "normalization: NONE": lambda label: 1,
        "normalization: BATCH_SIZE": len,
        "normalize: false": len,
    }
    for mode, divisor in divisors.items():
        net.add(
            "SoftmaxWithLoss",
            f"loss_weight: 3 loss_param {{ ignore_label: 255 {mode} }}",
            lambda *bottoms, divisor=divisor: loss(*bottoms, divisor),
            bottoms=["x", "label"],
        )
    for k in (1, 3):
        net.add(
            "Accuracy",
            f"accuracy_param {{ ignore_label: 255 top_k: {k} }}",
            lambda *bottoms, k=k: accuracy(*bottoms, k),
            bottoms=["x", "label"],
        )

    def batch(n, h, labels, spread):
        x = spread * net.draw(n, 4, h, 5).round()
        return {"x": x, "label": net.random.choice(labels, (n, 1, h, 5))}

    net.check(batch(2, 3, [0, 1, 3, 255], 1), batch(3, 2, [0, 2], 100), batch(1, 3, [255], 1))


def test_a_layer_in_place_hides_nothing_from_earlier_readers(paddle):
    net = Net(paddle, x=(2, 3))
    net.add("Split", "", lambda x: x)
    net.layer("first", "ReLU", ["x"], ["x"])
    net.layer("second", "Power", ["x"], ["x"], "power_param { shift: 1 }")
    net.rules["x"] = lambda inputs: np.maximum(inputs["x"], 0) + 1
    net.check({"x": net.draw(2, 3)})


@pytest.mark.parametrize("is_frozen", [False, True])
def test_the_training_phase_gives_the_gradient_of_the_weighted_loss(paddle, is_frozen):
    net = Net(paddle, x=(4, 3), label=(4,))
    x, labels, weight = net.draw(4, 3), np.array([1, 0, 1, 1]), net.draw(2, 3)
    options = "batch_norm_param { use_global_stats: true }" if is_frozen else ""
    net.layer("norm", "BatchNorm", ["x"], ["x"], options, [[2, 2, 2], [8, 8, 8], [2]])
    options = "inner_product_param { num_output: 2 bias_term: false }"
    net.layer("head/fc", "InnerProduct", ["x"], ["scores"], options, [weight])
    options = "loss_weight: 0.5 include { phase: TRAIN }"
    net.layer("loss", "SoftmaxWithLoss", ["scores", "label"], ["loss"], options)
    net.convert("--phase=train")

    machine = GradientMachine(model=str(paddle.folder / "net.paddle"))
    machine.forward({"x": x, "label": np.float32(labels)[:, None]}, train=True)
    machine.backward()
    normed = (x - 1) / 2 if is_frozen else (x - x.mean(0)) / np.sqrt(x.var(0) + 1e-5)
    odds = np.exp(normed @ weight.T)
    wanted = 0.5 * normed.T @ (odds / odds.sum(1, keepdims=True) - np.eye(2)[labels])
    np.testing.assert_allclose(machine.parameters["head_fc.weight"].grad, wanted, atol=1e-5)
    assert np.all(machine.parameters["norm.mean"].value == 1) == is_frozen


def test_a_layer_that_the_weights_lack_is_reported(paddle):
    net = Net(paddle, x=(2, 3))
    net.add("Bias", "", np.add, [net.draw(3)])
    net.text += "layer { name: 'new' type: 'Scale' bottom: 'x' top: 'new' }"
    net.rules["new"] = lambda inputs: inputs["x"]
    assert "net.caffemodel has no weights for 'new'" in net.convert().stderr
    net.check({"x": net.draw(2, 3)})
