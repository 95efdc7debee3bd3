// Choosing experts, sorting the picks by expert, and adding up their results. Bound by latency.
#include "functions.cuh"

// A block a row. An expert's rank is the number of those that beat it.
KERNEL(256) route(const RouteParameters p, u32 blocks) {
  if (is_spare(blocks)) return;
  extern __shared__ __align__(16) float logits[];
  const int experts = p.choices.experts, top_k = p.choices.top_k, padded = round_up(experts, 4);
  int* chosen = reinterpret_cast<int*>(logits + padded);
  begin_kernel();
  for (int i = threadIdx.x; i < padded; i += blockDim.x) {
    logits[i] = i < experts ? fmaxf(p.logits[u64(blockIdx.x) * experts + i], -infinity()) : -infinity();
  }
  __syncthreads();
  for (int id = threadIdx.x; id < experts; id += blockDim.x) {
    const float own = logits[id];
    int rank = 0;
#pragma unroll 8
    for (int first = 0; first < padded; first += 4) {
      const float4 four = *reinterpret_cast<const float4*>(logits + first);
      const float others[] = {four.x, four.y, four.z, four.w};
      UNROLL for (int i = 0; i < 4; ++i) rank += others[i] > own || (others[i] == own && first + i < id);
    }
    if (rank < top_k) chosen[rank] = id;
  }
  __syncthreads();
  if (threadIdx.x >= warp_size) return;

  const auto share = [&](int id) { return expf(logits[id] - logits[chosen[0]]); };
  float total = 0;
  for (int i = threadIdx.x; i < (p.normalise ? top_k : experts); i += warp_size)
    total += share(p.normalise ? chosen[i] : i);
  total = warp_reduce(total, Sum{});
  for (int rank = threadIdx.x; rank < top_k; rank += warp_size) {
    const int id = chosen[rank];
    p.choices.ids[u64(blockIdx.x) * top_k + rank] = id;
    p.choices.weights[u64(blockIdx.x) * top_k + rank] = share(id) / total * (p.scales ? p.scales[id] : 1);
  }
}

INLINE int sum_of_lanes_before(int value) {
  int sum = value;
  UNROLL for (int distance = 1; distance < warp_size; distance *= 2) {
    const int earlier = __shfl_up_sync(all_lanes, sum, distance);
    if (lane_index() >= distance) sum += earlier;
  }
  return sum - value;
}

// One block. The order within an expert varies from run to run, but no pick's result depends on its place.
KERNEL(1024) group_picks(const GroupParameters p) {
  extern __shared__ int places[];
  __shared__ int group_count;
  const int experts = p.choices.experts;
  for (int i = threadIdx.x; i < experts; i += blockDim.x) places[i] = 0;
  begin_kernel();
  const auto each_pick = [&](auto action) {
    __syncthreads();
#pragma unroll 4
    for (int pick = threadIdx.x; pick < p.picks; pick += blockDim.x) {
      const int id = p.choices.ids[pick];
      if (names_expert(p.choices, id)) action(pick, atomicAdd(places + id, 1));
    }
    __syncthreads();
  };
  each_pick([](int, int) {});

  if (threadIdx.x < warp_size) {
    int picks = 0, groups = 0;
    for (int id = threadIdx.x; id < round_up(experts, warp_size); id += warp_size) {
      const int count = id < experts ? places[id] : 0, own_groups = divide_up(count, p.group_size);
      picks += sum_of_lanes_before(count);
      groups += sum_of_lanes_before(own_groups);
      if (id < experts) places[id] = picks;
      for (int i = 0; i < own_groups; ++i) {
        p.groups[groups + i] = {id, picks + i * p.group_size, min(p.group_size, count - i * p.group_size)};
      }
      picks = __shfl_sync(all_lanes, picks + count, warp_size - 1);
      groups = __shfl_sync(all_lanes, groups + own_groups, warp_size - 1);
    }
    if (threadIdx.x == 0) group_count = groups;
  }

  each_pick([&](int pick, int place) { p.order[place] = pick; });
  for (int i = group_count + threadIdx.x; i < p.most_groups; i += blockDim.x) p.groups[i] = {};
}

// The weighted sum of a row's picks, with the bias of down and the residual. blockIdx.x is the row.
KERNEL(256) mix(const MixParameters p) {
  begin_kernel();
  const int column = (blockIdx.y * blockDim.x + threadIdx.x) * 8;
  if (column >= p.width) return;
  const u64 first = u64(blockIdx.x) * p.width;
  Octet sum = p.residual ? load_octet(p.residual + first, column, p.width) : Octet{};
#pragma unroll 4
  for (int rank = 0; rank < p.choices.top_k; ++rank) {
    const u64 pick = u64(blockIdx.x) * p.choices.top_k + rank;
    const int id = p.choices.ids[pick];
    const float weight = p.choices.weights[pick];
    const Octet x = load_octet(p.outputs + pick * p.width, column, p.width);
    if (!names_expert(p.choices, id)) continue;
    const Octet bias = p.bias ? load_octet(p.bias + u64(id) * p.width, column, p.width) : Octet{};
    UNROLL for (int i = 0; i < 8; ++i) sum.at[i] += weight * (x.at[i] + bias.at[i]);
  }
  store_octet(p.output + first, column, p.width, sum);
}
