"""For configs that wrap a low-level `Layer()` call in a function of their own."""

from collections.abc import Callable
from typing import TypeVar

__all__ = ["LayerType", "layer_support"]

_Function = TypeVar("_Function", bound=Callable[..., object])


def layer_support(*attrs: str) -> Callable[[_Function], _Function]:
    """Leaves the function as it is: the engine itself warns of an attribute that has no effect."""
    return lambda function: function


class LayerType:
    """The `type` of each kind of layer, for `LayerOutput`, under the names that v1 gave them."""

    DATA = "data"
    FC_LAYER = "fc"
    MIXED_LAYER = "mixed"
    ADDTO_LAYER = "addto"
    CONCAT_LAYER = "concat"
    CONCAT_PROJ_LAYER = "concat2"
    TENSOR_LAYER = "tensor"
    SEL_FC_LAYER = "selective_fc"
    FACTORIZATION_MACHINE = "factorization_machine"
    SCALE_SHIFT_LAYER = "scale_shift"
    PRELU = "prelu"

    COSINE_SIM = "cos"
    COSINE_SIM_VEC = "cos_vm"
    DOT_PROD_LAYER = "dot_prod"
    OUT_PROD_LAYER = "out_prod"
    L2_DISTANCE = "l2_distance"
    INTERPOLATION_LAYER = "interpolation"
    POWER_LAYER = "power"
    SCALING_LAYER = "scaling"
    SLOPE_INTERCEPT_LAYER = "slope_intercept"
    CLIP_LAYER = "clip"
    LINEAR_COMBINATION_LAYER = "convex_comb"
    CONV_SHIFT_LAYER = "conv_shift"
    SUM_TO_ONE_NORM_LAYER = "sum_to_one_norm"
    ROW_L2_NORM_LAYER = "row_l2_norm"
    FEATURE_MAP_EXPAND_LAYER = "featmap_expand"
    MULTIPLEX_LAYER = "multiplex"
    TRANS_LAYER = "trans"
    RESIZE = "resize"
    MAXID_LAYER = "maxid"
    SAMPLING_ID_LAYER = "sampling_id"
    EOSID_LAYER = "eos_id"
    PRINT_LAYER = "print"

    EXPAND_LAYER = "expand"
    SEQUENCE_CONCAT_LAYER = "seqconcat"
    SEQUENCE_RESHAPE = "seqreshape"
    SUB_SEQ_LAYER = "subseq"
    SEQ_SLICE = "seq_slice"
    SUB_NESTED_SEQ = "sub_nested_seq"
    KMAX_SEQ_SCORE = "kmax_seq_score"
    ROW_CONV_LAYER = "row_conv"
    BLOCK_EXPAND = "blockexpand"

    RECURRENT_LAYER = "recurrent"
    LSTMEMORY = "lstmemory"
    GRUMEMORY = "gated_recurrent"

    POOLING_MAX = "max"
    POOLING_AVG = "average"
    SEQUENCE_LAST_INSTANCE = "seqlastins"
    SEQUENCE_FIRST_INSTANCE = "seqfirstins"

    MEMORY = "memory"
    LSTM_STEP_LAYER = "lstm_step"
    GRU_STEP_LAYER = "gru_step"
    GET_OUTPUT_LAYER = "get_output"

    CONV_LAYER = "conv"
    EXCONV_LAYER = "exconv"
    CUDNNCONV_LAYER = "cudnn_conv"
    CONVTRANS_LAYER = "convt"
    EXCONVTRANS_LAYER = "exconvt"
    CUDNNCONVTRANS_LAYER = "cudnn_convt"
    CONV3D_LAYER = "conv3d"
    DECONV3D_LAYER = "deconv3d"
    POOL_LAYER = "pool"
    POOL3D_LAYER = "pool3d"
    SPP_LAYER = "spp"
    BATCH_NORM_LAYER = "batch_norm"

    COST = "cost"
    CROSS_ENTROPY = "multi-class-cross-entropy"
    CROSS_ENTROPY_WITH_SELFNORM = "multi_class_cross_entropy_with_selfnorm"
    SOFT_BIN_CLASS_CROSS_ENTROPY = "soft_binary_class_cross_entropy"
    MULTI_BIN_LABEL_CROSS_ENTROPY = "multi_binary_label_cross_entropy"
    HUBER_REGRESSION = "huber_regression"
    HUBER_CLASSIFICATION = "huber_classification"
    SMOOTH_L1 = "smooth_l1"
    SUM_COST = "sum_cost"
    RANK_COST = "rank-cost"
    LAMBDA_COST = "lambda_cost"
    HSIGMOID = "hsigmoid"
    NCE_LAYER = "nce"
