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
