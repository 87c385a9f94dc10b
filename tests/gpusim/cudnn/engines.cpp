/* The engines, and the order in which the heuristics offer them. They all do the same arithmetic,
 * except that one with tensor cores rounds fp32 inputs to TF32. */
#include "cudnn/graph.h"

#include <algorithm>

namespace gpusim
{
namespace
{

enum engine_index : uint8_t {
    DIRECT,
    IMPLICIT_GEMM,
    TENSOR_CORE,
    TENSOR_CORE_IN_PLACE,
    UNBUILDABLE,
    RUN_TIME_FUSION,
    FLASH_ATTENTION
};

/* The variants put 25 configs with tensor cores ahead of the first without, as on an H100. */
constexpr std::array<engine, ENGINE_COUNT> ENGINES = {{
    /* tensor core, compiled at run time, uses workspace, builds, variants */
    {false, false, false, true, 0},
    {false, false, true, true, 3},
    {true, false, true, true, 20},
    {true, false, false, true, 4},
    {true, false, false, false, 0},
    {true, true, false, true, 4},
    {true, true, true, true, 2},
}};

bool is_aligned(const graph &operations)
{
    return std::all_of(operations.tensors.begin(), operations.tensors.end(), [](const auto &each) {
        return each.second.is_virtual || each.second.alignment % 16 == 0;
    });
}

/* Whether the heuristics think an engine without tensor cores worth offering. */
bool suits_plain_engines(const graph &operations)
{
    const tensor &filter = operations.nodes.front().inputs[1];
    const node &first = operations.nodes.front();
    const tensor &x = first.kind == operation::backward ? first.output : first.inputs[0];
    return filter.type == element::f32 ||
           (is_aligned(operations) && (filter.dims[1] != x.dims[1] || filter.dims[1] % 8));
}

} // namespace

const engine &engine_at(int64_t index)
{
    return ENGINES.at(index);
}

bool supports(int64_t index, const graph &operations)
{
    const pattern kind = operations.kind;
    const bool precompiled = kind == pattern::convolution || kind == pattern::fused;
    const bool fp32 = operations.nodes.front().inputs[0].type == element::f32;
    switch (index) {
    case DIRECT:
        return precompiled || kind == pattern::clipped;
    case IMPLICIT_GEMM:
        return precompiled;
    case TENSOR_CORE:
    case TENSOR_CORE_IN_PLACE:
    case UNBUILDABLE:
        return precompiled && is_aligned(operations) && capability() >= (fp32 ? 80 : 70);
    case RUN_TIME_FUSION:
        return kind == pattern::generic && capability() >= (fp32 ? 80 : 70);
    case FLASH_ATTENTION:
        return kind == pattern::attention;
    default:
        return false;
    }
}

std::vector<int64_t> suggest_engines(const graph &operations, cudnnBackendHeurMode_t mode)
{
    const bool fallback = mode == CUDNN_HEUR_MODE_FALLBACK;
    std::vector<int64_t> suggested;
    for (const int64_t index : {UNBUILDABLE, TENSOR_CORE, TENSOR_CORE_IN_PLACE, IMPLICIT_GEMM,
                                DIRECT, RUN_TIME_FUSION, FLASH_ATTENTION}) {
        const engine &each = engine_at(index);
        if (!supports(index, operations))
            continue;
        const bool wanted = each.tensor_core
                                ? !fallback || each.compiled_at_run_time
                                : fallback || capability() < 70 || suits_plain_engines(operations);
        if (wanted)
            suggested.push_back(index);
    }
    return suggested;
}

/* Any size will do that differs between configs and is not a round number. */
int64_t workspace_bytes(int64_t index, int64_t knob, const graph &operations)
{
    if (!engine_at(index).uses_workspace)
        return 0;
    return (product(operations.nodes.back().output.dims) / 16 + knob + 1) * 4;
}

} // namespace gpusim
