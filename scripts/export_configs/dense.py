from paddle.trainer_config_helpers import *

x, z, kind, bag, label = columns.read(
    "rows.jsonl",
    columns.numbers("x"),
    columns.numbers("z"),
    columns.category("kind"),
    columns.list("bag", bag=True),
    columns.label("label"),
)
settings(batch_size=4, learning_rate=0)

positive = fc_layer(x, 6, ExpActivation())
weight = fc_layer(z, 1, SigmoidActivation())
large = slope_intercept_layer(x, slope=30, intercept=1)
wide = concat_layer([x, z, positive])
guess = fc_layer([x, bag], 2, SoftmaxActivation())
anywhere = [
    SigmoidActivation,
    TanhActivation,
    STanhActivation,
    SoftSignActivation,
    ReluActivation,
    BReluActivation,
    SoftReluActivation,
    GeluActivation,
    GeluTanhActivation,
    AbsActivation,
    SquareActivation,
]
projections = [
    full_matrix_projection(bag),
    trans_full_matrix_projection(z),
    table_projection(kind),
    identity_projection(wide, offset=3),
    dotmul_projection(x),
    scaling_projection(z),
    dotmul_operator(x, z, scale=0.5),
]

outputs(
    classification_cost(guess, label, name="cost"),
    guess,
    *(addto_layer(rows, act()) for act in anywhere for rows in (x, large)),
    *(
        addto_layer(positive, act())
        for act in (LogActivation, SqrtActivation, ReciprocalActivation)
    ),
    mixed_layer(6, projections, bias_attr=True),
    concat_layer([full_matrix_projection(x, 3), dotmul_projection(z)], bias_attr=True),
    addto_layer([x, z], bias_attr=True),
    slope_intercept_layer(bag, slope=2),
    dropout_layer(x, 0.3),
    clip_layer(x, -0.5, 0.8),
    layer_norm_layer(x),
    prelu_layer(x, partial_sum=3),
    scale_shift_layer(x),
    scaling_layer(x, weight),
    power_layer(positive, weight),
    interpolation_layer([x, z], weight),
    cos_sim(fc_layer(x, 1, ReluActivation()), weight, scale=2),
    cos_sim(x, wide, size=3),
    dot_prod_layer(x, z),
    out_prod_layer(x, guess),
    l2_distance_layer(x, z),
    row_l2_norm_layer(x),
    sum_to_one_norm_layer(positive),
    linear_comb_layer(x, wide),
    conv_shift_layer(x, fc_layer(z, 3)),
    tensor_layer(x, guess, 4),
    factorization_machine(x, 3),
    factorization_machine(bag, 3),
    pairwise_dot_layer(wide, 3),
    pairwise_dot_sum_layer(wide, 3),
    repeat_layer(x, 2),
    repeat_layer(x, 3, as_row_vector=False),
    multiplex_layer([maxid_layer(guess), x, z]),
    eos_layer(maxid_layer(x), 2),
    batch_norm_layer(x),
)
