import pytest

LAYERS = "x, y, q, w = (data_layer(name, 1) for name in 'xyqw')\ninputs(x, y, q, w)\noutputs(x)\n"

CALLS = [
    ("auc", "x, y, weight=w", "last-column-auc", "xyw", {}),
    ("pnpair", "x, y, q, w", "pnpair", "xyqw", {}),
    ("precision_recall", "x, y, 0, w", "precision_recall", "xyw", {"positive_label": 0}),
    ("ctc_error", "x, y", "ctc_edit_distance", "xy", {}),
    ("chunk", "x, y, 'IOB', 2", "chunk", "xy", {"chunk_scheme": "IOB", "num_chunk_types": 2}),
    ("sum", "x, weight=w", "sum", "xw", {}),
    ("column_sum", "x", "last-column-sum", "x", {}),
    ("log_loss", "x, y, weight=w", "log_loss", "xyw", {}),
    ("rmse", "x, y", "rmse", "xy", {}),
    ("mae", "x, y", "mae", "xy", {}),
    ("ndcg", "x, y, q, top_k=5", "ndcg", "xyq", {"top_k": 5}),
    ("map", "x, y", "map", "xy", {}),
    ("mrr", "x, y, query_id=q", "mrr", "xyq", {}),
    ("value_printer", "[x, y]", "value_printer", "xy", {}),
    ("gradient_printer", "x", "gradient_printer", "x", {}),
    ("maxid_printer", "x, 2", "max_id_printer", "x", {"num_results": 2}),
    ("maxframe_printer", "x", "max_frame_printer", "x", {}),
    ("seqtext_printer", "x, 'out', q", "seq_text_printer", "qx", {"result_file": "out"}),
    (
        "classification_error_printer",
        "x, y",
        "classification_error_printer",
        "xy",
        {"classification_threshold": 0.5},
    ),
]


def test_each_function_writes_its_entry(config):
    dump = config.dump(LAYERS + "".join(f"{call[0]}_evaluator({call[1]})\n" for call in CALLS))
    assert dump.model["evaluators"] == [
        {"name": f"__{function}_evaluator_0__", "type": type, "input_layers": [*inputs], **options}
        for function, _, type, inputs, options in CALLS
    ]
    assert "no effect" not in dump.log


def test_sample_ids_are_fed_and_reading_a_config_leaves_the_result_file(config, paddle):
    result = paddle.write("result.txt", "precious")
    dump = config.dump("""
        sample, words = data_layer("sample", 9), data_layer("words", 9)
        shown = fc_layer(words, 2)
        seqtext_printer_evaluator(shown, "result.txt", id_input=sample)
        outputs(shown)
    """)
    assert dump.model["input_layer_names"] == ["words", "sample"]
    assert result.read_text() == "precious"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("chunk_evaluator(x, y, 'BIO', 2)", "expected IOB, IOE, IOBES or plain"),
        ("auc_evaluator(x, None)", "expected a score, a label and perhaps a weight"),
    ],
)
def test_a_mistake_points_at_its_line(config, call, message):
    error = config.error(LAYERS + call)
    assert "conf.py:5" in error
    assert message in error
