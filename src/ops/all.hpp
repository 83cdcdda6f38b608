// Every back end installs a kernel for each operation in this list.
#pragma once

#include "ops/batch_norm.hpp"
#include "ops/broadcast.hpp"
#include "ops/channel.hpp"
#include "ops/convolution.hpp"
#include "ops/copy.hpp"
#include "ops/ctc.hpp"
#include "ops/ctc_decoding.hpp"
#include "ops/detection.hpp"
#include "ops/detection_evaluation.hpp"
#include "ops/dice.hpp"
#include "ops/elementwise.hpp"
#include "ops/fill.hpp"
#include "ops/function.hpp"
#include "ops/fused_convolution.hpp"
#include "ops/group_norm.hpp"
#include "ops/im2col.hpp"
#include "ops/interpolate.hpp"
#include "ops/labels.hpp"
#include "ops/layer_norm.hpp"
#include "ops/losses.hpp"
#include "ops/lstm.hpp"
#include "ops/matrix.hpp"
#include "ops/metrics.hpp"
#include "ops/multibox.hpp"
#include "ops/normalize.hpp"
#include "ops/pad.hpp"
#include "ops/pooling.hpp"
#include "ops/quantize.hpp"
#include "ops/ranks.hpp"
#include "ops/recurrence.hpp"
#include "ops/region_pooling.hpp"
#include "ops/rows.hpp"
#include "ops/softmax.hpp"
#include "ops/time.hpp"
#include "ops/transcripts.hpp"
#include "ops/unpooling.hpp"
#include "ops/update.hpp"
#include "ops/yolo.hpp"

namespace caffe::ops {

// clang-format off
using AllOps = OpList<
    ChannelMoments, NormalizingFactors, BatchFactors,
    UpdateStatistics, UpdateStatisticsWeight, UpdateRunningStatistics,
    NormalizedGradientSums, BatchNormParameterGradients, BatchNormGradientSums, BatchNormBackward,
    LayerNorm, LayerNormParameterGradients, LayerNormBackward, GroupFactors, GroupGradientFactors,
    FoldAffine, ChannelAffine, ChannelSum, LeakByChannel, SlopeGradient,
    MakePriors, DecodeBoxes, SuppressBoxes, ListDetections, DiscardBackground, DecodeYolo,
    LocateBins, MaxOfBins, MaxOfBinsBackward, MeanOfBins, MeanOfBinsBackward,
    MeasureOverlaps, MatchObjects, LabelPriors, ConfidenceLosses, MineExamples,
    MultiBoxLoss, MultiBoxGradient,
    ApplyFunction, FunctionBackward, Interpolate, LstmStep, LstmStepBackward,
    LocalResponse, LocalResponseBackward, UnitLength, UnitLengthBackward,
    GatherRows, AddToRows, ListNonZero, SumAlong, Im2col, Col2im,
    Convolve, ConvolveTransposed, ConvolutionWeightGradient,
    Fused<Convolve>, Fused<ConvolveTransposed>, ConvolutionGradients, ConvolutionBackward,
    StridedCopy, ConvertPixels<std::uint8_t>, ConvertPixels<float>,
    Cast<float, double>, Cast<double, float>, Cast<float, std::int32_t>, Cast<std::int32_t, float>,
    Relu, ReluBackward, FinishGradient, Tanh, TanhBackward, Dropout,
    WeightedSum, Multiply, Maximum, SelectWinner,
    Combine, ReduceAxes<double>, ReduceAxes<Greatest>, Pad, PadBackward,
    FillConstant, FillUniform, FillGaussian, FillUnitRows, FillBilinear, FillLabels, FillObjects,
    CheckLabels, ReplaceLabel,
    MatrixProduct, BatchedProduct,
    TopK, Accuracy, CountConfusion, ScoreConfusion,
    OrderDetections, MatchDetections, JudgeDetections,
    MaxPool, MaxPoolBackward, AveragePool, AveragePoolBackward, StochasticPool, PoolingMask,
    Unpool, ClaimCells, FillClaimedCells, UnpoolBackward, MaskCorners,
    ObserveRange, FakeQuantize,
    AverageNormalizer, PackMoments, UnpackMoments, ScaleToShard, PackStatus, UnpackStatus,
    Recur, RecurBackward, StartRecurrence, RecurrentStep, RecurrentStepBackward, ScaleRows,
    ReverseValid,
    ReadTranscripts, CtcPaths, CtcTotal, CtcGradient, LogSumExp, DecodeGreedily, ScoreReadings,
    Softmax, SoftmaxBackward,
    SoftmaxLoss, FocalLoss, DiceSums, DiceLoss, DiceErrors,
    DistanceLoss, SigmoidLoss, ClassLoss, ContrastiveLoss, ScaleByRatio,
    AccumulateLoss, MoveLoss, SquaredGradientNorm, CopyUnlessFault, UpdateWeights, ChunkNorms, SetLocalRates,
    AverageWeights, SwapWithAverage>;
// clang-format on

}  // namespace caffe::ops
