#pragma once

#include <variant>

#include "kernels/accuracy.hpp"
#include "kernels/background.hpp"
#include "kernels/bands.hpp"
#include "kernels/components.hpp"
#include "kernels/dispatch.hpp"
#include "kernels/frontier.hpp"
#include "kernels/global_search.hpp"
#include "kernels/harmonic_search.hpp"
#include "kernels/images.hpp"
#include "kernels/insertion.hpp"
#include "kernels/local_search.hpp"
#include "kernels/optics.hpp"
#include "kernels/posterior.hpp"
#include "kernels/rescoring.hpp"
#include "kernels/selection.hpp"
#include "kernels/shell_totals.hpp"
#include "kernels/slopes.hpp"
#include "kernels/summary.hpp"
#include "kernels/sums.hpp"
#include "kernels/symmetry.hpp"
#include "kernels/tensor_search.hpp"
#include "kernels/tilt_search.hpp"
#include "kernels/volume_transform.hpp"

namespace verglas::kernels {

/// Every kernel of the pipeline. Listing one here compiles it for the devices that it suits.
using AnyKernel = std::variant<
    DrawNoise, PrepareImages, FilterImages, MeasurePower, WeighImages, CropImages, SampleReferences,
    ProjectBank, ScoreBank, ScoreHarmonics, ProjectHalfBank, PackHalfImages, MultiplyHalves,
    FinishHalfScores, ListLeaders, ReplaceScores, MeasureSlopes, GrowFrontier, ScoreCandidates,
    ScoreChildren, Persistent<ScoreChildren>, Nested<ScoreChildren>, SelectSignificant,
    ThinSurvivors, CountSignificant, ListSurvivors, SummarisePosteriors, ListPoses, InsertPoses,
    MeasureDistances, GatherLines, ScatterLines, TransformLines, WeighMap, ClipToSphere,
    MeasureBackground, FinishMap, AddSums<Sum>, AddSums<ExactSum>, NarrowSums, FoldFriedelPlane,
    SumOrbits, AddRotatedSums, AddSpunSums<false>, AddSpunSums<true>, SpinSumsInPlace, CopyCore,
    AverageSums, MeasureWeights, MeasureReferencePower, DivideSums, CutBand, MeasureBand, AddBand,
    MeasureOptics, DrawBackground, FinishBackground, ExtractSlices, MeasureOverlaps,
    WeighComponents, TurnReferences, MergeTilts, ScoreBalls, ScaleImages>;

}  // namespace verglas::kernels
