import re

import pytest

RNN = """
x = data_layer("x", 3)
seed = fc_layer(data_layer("v", 2), 4, name="seed")

def step(row, whole):
    before = memory("state", 4, boot_layer=seed)
    return fc_layer([row, whole, before], 4, name="state")

outputs(recurrent_group(step, [x, StaticInput(seed)], name="g"))
"""

SEARCH = """
seed = data_layer("x", 3)

def step(word, whole):
    return fc_layer([word, whole], 6, act=SoftmaxActivation())

feedback = GeneratedInput(6, "table", 2)
text = beam_search(step, [feedback, StaticInput(seed)], 0, 1, beam_size=3, name="s")
outputs(text)
"""


def types_of(dump):
    return [(name, layer["type"]) for name, layer in dump.layers.items()]


def test_a_group_suffixes_its_layers_and_links_them(config):
    dump = config.dump(RNN)
    assert dump.model["type"] == "recurrent_nn"
    assert types_of(dump)[3:] == [
        ("g", "recurrent_layer_group"),
        ("x@g", "scatter_agent"),
        ("__memory_0__@g", "agent"),
        ("state+delay1@g", "agent"),
        ("state@g", "fc"),
        ("state", "gather_agent"),
    ]
    group = dump.model["sub_models"][1]
    assert group["in_links"] == [{"layer_name": "x", "link_name": "x@g"}]
    assert group["out_links"] == [{"layer_name": "state@g", "link_name": "state"}]
    assert [tuple(memory.values()) for memory in group["memories"]] == [
        ("__memory_0__@g", "__memory_0__@g", "seed"),
        ("state@g", "state+delay1@g", "seed"),
    ]
    assert "_state@g.w2" in dump.parameters


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[row, whole, before]", "[row, seed]", "conf.py:7: layer 'state@g' (fc): layer 'seed' is"),
        ('memory("state", 4,', 'memory("stat", 4,', "'stat+delay1@g': unknown layer 'stat@g'"),
        ('memory("state", 4,', "memory(None, 4,", "it remembers no layer"),
        ('4, name="state"', '5, name="state"', "its size is 4, but layer 'state@g' has size 5"),
        ("boot_layer=seed", "boot_layer=seed, boot_bias=True", "it has 2 boots"),
        ("return fc_layer", "fc_layer", "what step returns is None, expected a layer"),
        ("return fc_layer", "return row, fc_layer", "an earlier layer has the same name, 'x'"),
        ("[x, StaticInput(seed)]", "[x, x]", "an earlier layer has the same name, 'x@g'"),
        ("[x, Static", "[StaticInput(x), Static", "it has no input to step through"),
        ("def step", "memory('x', 3)\ndef step", "it is outside any recurrent group"),
    ],
)
def test_mistakes_in_a_group(config, old, new, message):
    assert message in config.error(RNN.replace(old, new))


def test_data_that_only_a_memory_uses_is_fed_last(config):
    dump = config.dump("""
        unused, fed_back, read = (data_layer(name, 2) for name in ["unused", "fed_back", "read"])

        def step(_, a, b):
            before = memory("kept", 2, boot_layer=seed)
            addto_layer([a, memory("kept+delay1", 2, boot_layer=older)], name="kept")
            return addto_layer([before, b])

        seed, older = data_layer("seed", 2), data_layer("older", 2)
        out = recurrent_group(step, [unused, fed_back, read])
        outputs(square_error_cost(out, data_layer("target", 2)))
    """)
    order = ["seed", "read", "target", "unused", "fed_back", "older"]
    assert dump.model["input_layer_names"] == order


def test_nested_groups_in_a_sub_network_keep_geometry_and_short_names(config):
    dump = config.dump("""
        model_type("multi_nn")
        EnableSubmodelSuffix()
        SubModelBegin("net")
        film = data_layer("film", 12, height=2, width=3)

        def inner(frame):
            assert (frame.name, frame.full_name, frame.width) == ("film", "film@i@o@net", 3)
            return img_conv_layer(frame, 1, 5, name="seen")

        seen = recurrent_group(lambda part: recurrent_group(inner, part, name="i"), film, name="o")
        outputs(img_pool_layer(seen, 2, name="pooled"))
        SubModelEnd()
    """)
    assert dump.model["type"] == "multi_nn"
    assert list(dump.parameters) == ["_seen@i@o@net.w0", "_seen@i@o@net.wbias"]
    assert dump.layers["pooled@net"]["size"] == 5 * 1 * 2


def test_a_boot_bias_starts_by_the_rule_of_its_call(config):
    dump = config.dump("""
        x = data_layer("x", 2)
        RecurrentLayerGroupBegin("g", [Link("x")], ["sum"], seq_reversed=True)
        low = Memory(None, 2, boot_bias=True, memory_name="low")
        high = memory("x", 2, boot_bias=ParamAttr())
        named = memory("sum", 2, boot_bias=ParamAttr(name="start", initial_std=0.5))
        Layer("sum", "addto", inputs=[low, high.name, named.name], bias=False)
        SetMemoryInput(low, "sum")
        RecurrentLayerGroupEnd("g")
    """)
    deviations = {name: each["initial_std"] for name, each in dump.parameters.items()}
    assert deviations == {"_low@g.wbias": 0.01, "_x+delay1@g.wbias": 1, "start": 0.5}
    assert dump.model["sub_models"][1]["reversed"]


def test_each_search_has_an_output_of_its_own(config):
    second = """
outputs(beam_search(step, [feedback, StaticInput(seed)], 0, 1, 2, num_results_per_sample=3,
                    length_penalty=0.5, keep_finished=True))
"""
    dump = config.dump(SEARCH + second)
    assert dump.model["input_layer_names"] == ["x"]
    texts = ["__beam_search_predict__", "__beam_search_predict_1__"]
    assert dump.model["output_layer_names"] == texts
    assert dump.layers["__beam_search_predict__@s"]["beam_size"] == 3
    assert dump.parameters["table"]["dims"] == [6, 2]
    first, second = (group["generator"] for group in dump.model["sub_models"][1:])
    assert first == {
        "max_num_frames": 500,
        "eos_layer_name": "__s_eos_layer__@s",
        "num_results_per_sample": 3,
        "beam_size": 3,
    }
    assert (second["length_penalty"], second["keep_finished"]) == (0.5, True)
    assert "num_results_per_sample is 3, more than beam_size, 2" in dump.log


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("StaticInput(seed)", "seed", "expected a StaticInput or a GeneratedInput"),
        ("StaticInput(seed)", "feedback", "input has 2 GeneratedInputs"),
        ("whole], 6", "whole], 5", "each of the GeneratedInput's 6 tokens"),
    ],
)
def test_mistakes_in_a_search(config, old, new, message):
    assert message in config.error(SEARCH.replace(old, new))


def test_inspect_shows_the_wiring(config, paddle):
    config.dump(RNN)
    table = re.sub(r"(?<=\S) +", " ", paddle.succeed("inspect", "conf.py").stdout)
    assert table.splitlines()[4:10] == [
        "g recurrent_layer_group",
        "  x@g scatter_agent 3 x",
        "  __memory_0__@g agent 4 all of seed",
        "  state+delay1@g agent 4 previous state@g, at first seed",
        "  state@g fc tanh 4 48 x@g, __memory_0__@g, state+delay1@g",
        "state gather_agent 4 state@g",
    ]


def test_units_name_their_layers_and_use_up_memory_numbers(config):
    dump = config.dump("""
        gru = simple_gru(data_layer("x", 2), 4, name="a", naive=True)
        lstm = lstmemory_group(gru, name="b", reverse=True)
        last_seq(lstm)
        recurrent_group(lambda row, whole: addto_layer(whole), [gru, StaticInput(lstm)], name="c")
    """)
    in_lstm = [name.partition("@")[0] for name in dump.layers if "@b_recurrent_group" in name]
    assert in_lstm == ["a", "b+delay1", "b_state+delay1", "b_input_recurrent", "b", "b_state"]
    assert dump.parameters["_b@b_recurrent_group.wbias"]["dims"] == [1, 3]
    assert dump.parameters["_a_output_candidate@a_recurrent_group.w1"]["dims"] == [4, 4]
    assert "__memory_3__@c" in dump.layers
    assert "'b' runs backwards" in dump.log


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("gru_group(x)", "input 'x' has size 4, expected 3 times the cell's 1"),
        ("get_output_layer(lstm_step_layer(x, one), 'stat')", "did you mean 'state'"),
        ("simple_gru(x, 2, naive=True, gru_bias_attr=ParamAttr('b'))", "three biases one"),
        ("multi_head_attention(one, x, x, 2, 2, 2, 'dot')", "attention_type is 'dot'"),
    ],
)
def test_mistakes_in_composites(config, call, message):
    assert message in config.error(f"x, one = data_layer('x', 4), data_layer('one', 1)\n{call}")


def test_attentions_have_no_bias_and_the_size_of_their_values(config):
    dump = config.dump("""
        query, keys, values = data_layer("q", 3), data_layer("k", 3), data_layer("v", 5)
        assert simple_attention(values, keys, query, name="s").size == 5
        assert dot_product_attention(keys, values, query, name="d").size == 5
        kind = "dot-product attention"
        heads = multi_head_attention(query, keys, values, 4, 3, 2, kind, name="m")
        assert heads.size == 6
    """)
    assert {name: each["dims"] for name, each in dump.parameters.items()} == {
        "_s_transform.w0": [3, 3],
        "_s_softmax.w0": [3, 1],
        "_d_softmax.w0": [1, 1],
        "_m_query_proj.w0": [3, 8],
        "_m_key_proj.w0": [3, 8],
        "_m_value_proj.w0": [5, 6],
        "_m_softmax_0.w0": [1, 1],
        "_m_softmax_1.w0": [1, 1],
    }
    assert dump.layers["m_dot-product_scaling_1"]["slope"] == 0.5


def test_a_short_text_group_trains_and_survives_a_model_file(paddle):
    paddle.write("all.list", "unused\n")
    paddle.write(
        "provider.py",
        """
from paddle.trainer.PyDataProvider2 import *

@provider(input_types=[dense_vector_sequence(1), dense_vector_sequence(1)])
def running_sums(settings, name):
    yield [[1.0], [-2.0], [0.5]], [[1.0], [-1.0], [-0.5]]
    yield [[0.5], [0.5]], [[0.5], [1.0]]
""",
    )
    paddle.write(
        "net.pbtxt",
        """data_config {
          type: "py2" files: "all.list"
          load_data_module: "provider" load_data_object: "running_sums"
        }
        opt_config { batch_size: 2 learning_rate: 0.05 }
        model_config {
          layers { name: "terms" type: "data" size: 1 }
          layers { name: "wanted" type: "data" size: 1 }
          layers { name: "sum" type: "fc" size: 1 input: ["term", "before"] bias: false
                   param_attr { initial_mean: 0.5 initial_std: 0 } }
          layers { type: "square_error" input: ["sums", "wanted"] }
          sub_models {
            name: "loop" layer_names: "sum"
            in_links { layer_name: "terms" link_name: "term" }
            memories { layer_name: "sum" link_name: "before" }
            out_links { layer_name: "sum" link_name: "sums" }
          }
        }""",
    )
    flags = ["--num_passes=60", "--saving_period=60", "--save_dir=out", "--show_layer_stat"]
    log = paddle.succeed("train", "--config=net.pbtxt", *flags).stderr
    assert float(re.findall(r"Pass=59 .*AvgCost=(\S+)", log)[0]) < 1e-3
    paddle.succeed(
        "merge_model", "--config_file=net.pbtxt", "--model_dir=out/pass-00059", "--model_file=m"
    )
    assert paddle.succeed("inspect", "m").stdout == paddle.succeed("inspect", "net.pbtxt").stdout
