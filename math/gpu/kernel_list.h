#pragma once

// Every kernel that a GPU can run. A test fails if the library launches one that is not here.

#include "math/gpu/commands.h"
#include "math/gpu/device_kernels.h"
#include "math/gpu/map_kernels.h"
#include "math/kernels/along_axis.h"
#include "math/kernels/attention.h"
#include "math/kernels/crf.h"
#include "math/kernels/ctc.h"
#include "math/kernels/gates.h"
#include "math/kernels/image_blocks.h"
#include "math/kernels/indexing.h"
#include "math/kernels/lambda_rank.h"
#include "math/kernels/matching.h"
#include "math/kernels/pairwise.h"
#include "math/kernels/pool_bins.h"
#include "math/kernels/regions.h"
#include "math/kernels/response_norm.h"
#include "math/kernels/row_moves.h"
#include "math/kernels/row_products.h"
#include "math/kernels/segment_products.h"
#include "math/kernels/segments.h"
#include "math/kernels/selection.h"
#include "math/kernels/sorted_rows.h"
#include "math/kernels/sparse.h"
#include "math/kernels/strided.h"
#include "math/kernels/table_rows.h"
#include "math/kernels/tensor_math.h"
#include "math/kernels/top_k.h"
#include "math/kernels/viterbi.h"

namespace paddle::gpu {

template <class... Kernels>
struct KernelList {};

// A line or two for each header, in the order above.
// clang-format off
using AllKernels = KernelList<
    CopyWords<uint8_t>, CopyWords<uint32_t>, CheckIds, FillUniform, Reframe, Pool, PoolBackward,
        ConvolvePlainly,
    MapElements, MapAndReduce, JoinPieces,
    SumTaps, RunningSums<float, double>, RunningSums<int64_t, uint64_t>,
    Attend, AttendBackward,
    ScaleTransitions, CrfForward, CrfBackward, CrfWeightGradient,
    AlignLabels,
    LstmForward, LstmBackward, GruGatesForward, GruOutputForward, GruOutputBackward,
        GruGatesBackward,
    CutIntoBlocks, AddBlocks,
    GatherColumns, ScatterAddColumns, RankOfColumns, GatherRows, ScatterAddRows,
        ReduceWithinSequences,
    OrderWithinSequences, NdcgOfLists, AddLambdas,
    MatchRows, MatchRowsBackwardLeft, MatchRowsBackwardRight, ConvolveRagged,
        ConvolveRaggedBackwardInput, ConvolveRaggedBackwardWeights, AverageLargest,
        AverageLargestBackward,
    PairwiseDots, PairwiseDotsBackward, PairwiseProductSums, PairwiseDotSumBackward,
    LocateMaxima, PoolAdaptively, PoolAdaptivelyBackward,
    ResizeBilinearly, ResizeBilinearlyBackward, ScaleBoxes, PoolRegions, PoolRegionsBackward,
    NormalizeResponses, NormalizeResponsesBackward,
    TakeRows<float>, TakeRows<int64_t>, PutRows<float>, PutRows<int64_t>, TakeUniformRows,
    OuterProduct, MatrixTimesVector, VectorTimesMatrix, CircularCorrelation, RaiseToPower,
    WeighSegment, DotWithinSegment, ScaleOverSegment, ScoreAdditively, ScoreAdditivelyBackward,
    SumSegment, SpreadOverSegment, MaxOfSegment, AddAtMaxima, BestOfSegment, RowsAsFloats,
    Transpose, KeepRowWithId, IdEqualTo, ColumnPastThreshold,
    ListIdTerms, ListSparseTerms, SumRuns, JoinRuns, AddToRows,
    AddSparseToDense, MultiplySparse, AddTransposedProduct, SampledProduct,
    CopyStrided<float>, CopyStrided<int64_t>, CopyStrided<bool>,
    AddRowTerms, TakeOutRows, MoveTwoFields<TakeOutRows>, MoveTwoFields<PutRows<float>>,
        RenewStamps,
    ApplyLibraryFunction, ApplyIntegerFunction, ConvertValues<float, bool>,
        ConvertValues<bool, float>, ConvertValues<int64_t, float>, TruncateValues,
        ReduceMiddleAxis<float, double>, ReduceMiddleAxis<int64_t, uint64_t>,
    TopKOfRow,
    Viterbi, MarkDifferences>;
// clang-format on

template <class Kernel>
int64_t blocksForArguments(const void* kernel, int64_t calls) {
  return blocksFor(*static_cast<const Kernel*>(kernel), calls);
}

/// `Code<Kernel>::address()` is what the back end starts.
template <template <class> class Code, class... Kernels>
std::vector<CompiledKernel> compile(KernelList<Kernels...> /*list*/) {
  return {{&typeid(Kernels), sizeof(Kernels), blocksForArguments<Kernels>,
           Code<Kernels>::address()}...};
}

}  // namespace paddle::gpu
