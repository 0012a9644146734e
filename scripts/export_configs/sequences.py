from paddle.trainer_config_helpers import *

words, reply, x, label = columns.read(
    "rows.jsonl",
    columns.list("words"),
    columns.list("reply"),
    columns.numbers("x"),
    columns.label("label"),
)
settings(batch_size=4, learning_rate=0)

steps, others = embedding_layer(words, 12), embedding_layer(reply, 12)
guess = fc_layer(bidirectional_lstm(steps, 5), 2, SoftmaxActivation())
scores = fc_layer(steps, 1, SequenceSoftmaxActivation())
tanh, linear, relu = TanhActivation(), LinearActivation(), ReluActivation()


def decode(word, encoded):
    state = memory("state", 6, boot_layer=x)
    context = simple_attention(encoded, fc_layer(encoded, 6), state)
    return fc_layer([word, context, state], 6, name="state")


def recurrences(reverse):
    yield lstmemory(steps, reverse=reverse, layer_attr=ExtraAttr(drop_rate=0.2))
    yield lstmemory(fc_layer(steps, 16, linear), reverse=reverse, act=relu, bias_attr=False)
    yield lstmemory(steps, reverse=reverse, state_act=linear)
    yield simple_gru2(steps, 4, reverse=reverse)
    yield grumemory(steps, reverse=reverse, act=relu)
    yield grumemory(steps, reverse=reverse, gate_act=tanh)
    yield recurrent_layer(steps, reverse=reverse)
    yield recurrent_layer(steps, SoftmaxActivation(), reverse=reverse)
    yield lstmemory_group(steps, 3, reverse=reverse)
    yield gru_group(steps, size=4, reverse=reverse)


poolings = MaxPooling(), AvgPooling(), SumPooling(), SquareRootNPooling()
outputs(
    classification_cost(guess, label, name="cost"),
    guess,
    *recurrences(False),
    *recurrences(True),
    recurrent_group(decode, [others, StaticInput(steps)]),
    *(pooling_layer(steps, kind, bias_attr=True) for kind in poolings),
    first_seq(steps),
    last_seq(steps),
    scaling_layer(steps, scores),
    concat_layer([steps, expand_layer(x, words)]),
    *(
        mixed_layer(input=context_projection(steps, length, start, padding_attr=padding))
        for length, start in [(3, -1), (2, 1), (2, -4)]
        for padding in (False, ParamAttr())
    ),
    row_conv_layer(steps, 3),
    seq_concat_layer(steps, others),
    last_seq(seq_reshape_layer(steps, 4)),
    batch_norm_layer(steps),
    position_embedding_layer(steps),
    position_embedding_layer(steps, 20),
    self_attention_layer(steps, 3, causal=True),
    transformer_encoder(steps, 2, 2, 8),
    maxid_layer(steps),
    crf_decoding_layer(steps, 12),
)
