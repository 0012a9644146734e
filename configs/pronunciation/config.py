"""From the spelling of an English word to its phones: an encoder, attention and a decoder.

It trains, or with --config_args=result_file=FILE writes the phones of the test words there.
"""

from lexicon import END, LETTERS, PHONES, PHONES_FILE, START

from paddle.trainer_config_helpers import *

result_file = get_config_arg("result_file", str, "")
passes = get_config_arg("passes", int, 6)  # over which the rate falls to 0

SAMPLES_IN_A_PASS = 121_000
EMBEDDING, ENCODER, KEY, CONTEXT, DECODER = 32, 128, 64, 128, 192

settings(
    batch_size=128,
    learning_method=AdamOptimizer(beta2=0.99),
    learning_rate=0.005,
    learning_rate_schedule="cosine",
    learning_rate_decay_a=passes * SAMPLES_IN_A_PASS,
    warmup_samples=12_800,
    weight_decay=0.03,
    gradient_clipping_threshold=25,
)


def embed(name: str, count: int) -> LayerOutput:
    table = ParamAttr(name=f"{name}_embedding", initial_std=1.0)
    return embedding_layer(data_layer(name, count), EMBEDDING, param_attr=table)


# A generating run finds the trained parameters by the names of their layers and of the group.
letters = embed("letters", len(LETTERS))
both_ways = bidirectional_lstm(letters, ENCODER, name="encoder", return_seq=True)
keys = fc_layer(both_ways, KEY, act=LinearActivation(), bias_attr=False, name="keys")
values = fc_layer(both_ways, CONTEXT, name="values")
first_state = fc_layer(first_seq(both_ways), DECODER, name="first_state")


def step(keys: LayerOutput, values: LayerOutput, phone: LayerOutput) -> LayerOutput:
    """The probabilities of the phone that follows `phone`."""
    last_state = memory("state", DECODER, boot_layer=first_state)
    last_context = memory(None, CONTEXT)
    gates = fc_layer(
        [phone, last_context], 3 * DECODER, act=LinearActivation(), bias_attr=False, name="gates"
    )
    state = gru_step_layer(gates, last_state, name="state")
    query = fc_layer(state, KEY, act=LinearActivation(), name="query")
    sharpness = ParamAttr(initial_mean=0.25, initial_std=0.0)
    context = dot_product_attention(keys, values, query, sharpness, name="attention")
    last_context.set_input(context)
    summary = fc_layer([state, context], DECODER, act=ReluActivation(), name="summary")
    return fc_layer(summary, len(PHONES), act=SoftmaxActivation(), name="next")


source = [StaticInput(keys), StaticInput(values)]
if result_file:
    define_py_data_sources2(None, ["test"], module="provider", obj="spellings")
    phones = beam_search(
        step,
        [*source, GeneratedInput(len(PHONES), "phones_embedding", EMBEDDING)],
        bos_id=START,
        eos_id=END,
        beam_size=get_config_arg("beam_size", int, 3),
        num_results_per_sample=1,
        max_length=40,
        keep_finished=True,
        name="decoder",
    )
    seqtext_printer_evaluator(phones, result_file, dict_file=str(PHONES_FILE))
    outputs(phones)
else:
    define_py_data_sources2(["train"], ["test"], module="provider", obj="pairs")
    guess = recurrent_group(step, [*source, embed("phones", len(PHONES))], name="decoder")
    outputs(classification_cost(guess, data_layer("next_phones", len(PHONES))))
