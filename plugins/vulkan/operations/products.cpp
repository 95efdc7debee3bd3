#include "plugins/vulkan/operations/products.hpp"

#include <algorithm>

#include "plugins/vulkan/operations/operations.hpp"

namespace engine::vulkan {
namespace {

// The shape of product_vector. With four slices or more to a row, a subgroup of 32 reads one run of memory.
constexpr uint32_t vector_threads = 512;
constexpr uint32_t fewest_slices = 4;

// From sweeps on an H100. A workgroup quantises each of its tokens, so with integers more do not repay the saved reads.
constexpr uint32_t most_integer_tokens = 2;
constexpr uint32_t most_vector_rows_beside_matrix_units = 4;

constexpr uint32_t tile_side = 64;  // SIDE in product_tiles.comp

// These three are as in product.glsl.
enum class Finish : uint32_t { store, add, multiply, gate };

struct Settings {
  Format format;
  Finish finish = Finish::store;
  kit::op::MoeFfn activation;
  Flag aligned = 0;
  float epsilon = 0;
  uint32_t row_uses = 0;
  uint32_t experts = 1;
};

struct Parameters {
  std::array<Address, 3> matrices{};
  std::array<Address, 3> biases{};
  std::array<Address, 3> results{};
  Address source = 0;
  Address source_factors = 0;
  Address other = 0;
  Address routes = 0;
  std::array<uint32_t, 3> rows{};
  uint32_t columns = 0;
  uint32_t tokens = 0;
};

// One dispatch of a product shader.
struct Pass {
  Settings settings;
  Parameters parameters;
  bool beside_last = false;

  uint32_t tiles() const {
    uint32_t count = 0;
    for (const uint32_t rows : parameters.rows) count += divide_up(rows, tile_rows);
    return count;
  }

  Grid grid(uint32_t rows, uint32_t tokens) const {
    return {uint64_t{divide_up(parameters.rows[0], rows)} * divide_up(parameters.tokens, tokens),
            uint64_t{rows} * tokens * parameters.columns, beside_last};
  }
};

// As in product_cooperative.comp.
struct Blocking {
  uint32_t own_down, own_across, subgroups_down, subgroups_across, subgroups_deep, depth, stages;

  uint32_t rows(const Target& target) const { return subgroups_across * own_across * target.matrix.n; }
  uint32_t tokens(const Target& target) const { return subgroups_down * own_down * target.matrix.m; }
  uint32_t threads(const Target& target) const {
    return subgroups_down * subgroups_across * subgroups_deep * target.subgroup;
  }
  uint32_t shared_bytes(const Target& target) const {
    return stages * (rows(target) + tokens(target)) * (64 * depth + 16);
  }
};

// Four subgroups leave room for two workgroups on a core; every shape with eight was slower on an H100.
constexpr Blocking wide_blocking{4, 4, 2, 2, 1, 1, 2};
constexpr Blocking middle_blocking{2, 4, 2, 2, 1, 1, 2};
constexpr Blocking narrow_blocking{1, 1, 2, 2, 1, 4, 1};
// For the tokens of one and of two matrices. Those wait on memory, so they take long steps, which subgroups divide.
constexpr Blocking single_blocking{1, 1, 1, 1, 4, 16, 1};
constexpr Blocking double_blocking{2, 1, 1, 2, 4, 8, 1};

// A step has to fit in shared memory, and to be no longer than one load by each thread.
Blocking fit(Blocking blocking, const Target& target, const Format& format) {
  const auto fits = [&] { return blocking.shared_bytes(target) + format.table_bytes() <= target.shared_bytes; };
  if (!fits()) blocking.stages = 1;
  while (!fits() || 4 * blocking.depth > blocking.threads(target)) blocking.depth /= 2;
  return blocking;
}

// More would cost the registers that a core's second workgroup needs. From a sweep on an H100.
uint32_t groups_in_flight(const Format& format) { return format.bits == 6 ? 3 : format.quantised() ? 2 : 1; }

bool is_cooperative(const Target& target, bool exact) { return target.tier >= Tier::cooperative_matrix && !exact; }

struct Workspace {
  Workspace(const Target& target, const Products& products) {
    const uint64_t rows = products.rows;
    const bool cooperative = is_cooperative(target, products.exact);
    const bool norm_apart = products.norm && (products.norm->centred || !cooperative);
    normalised = arena.take(norm_apart ? 4 * rows * products.columns : 0);
    narrowed = arena.take(cooperative ? 2 * rows * round_up(products.columns, group_columns) : 0);
    scales = arena.take(4 * rows);
  }

  Arena arena;
  uint64_t normalised, narrowed, scales;
};

class ProductRecorder {
 public:
  ProductRecorder(const Frame& frame, const Products& products)
      : frame_(frame),
        target_(frame.target),
        products_(products),
        routes_(products.routes),
        input_{.source = products.input,
               .routes = routes_.address,
               .columns = products.columns,
               .tokens = routes_.row_uses > 0 ? routes_.count : products.rows} {}

  void record(Address workspace) {
    const Workspace offsets(target_, products_);
    const bool cooperative = is_cooperative(target_, products_.exact);
    const uint32_t most_rows = cooperative ? most_vector_rows_beside_matrix_units : most_vector_rows;
    const bool tiled = routes_.row_uses > 0 ? routes_.tile_tokens > 0 : products_.rows > most_rows;
    const std::optional<kit::Norm>& norm = products_.norm;
    if (norm && !norm->centred && (!tiled || cooperative)) {
      input_.source_factors = frame_.address(norm->weight);
      epsilon_ = norm->epsilon;
    } else if (norm) {
      input_.source = workspace + offsets.normalised;
      record_norm(frame_, *norm, {products_.input, input_.source, products_.rows, products_.columns});
    }
    if (!tiled) return record_vectors();
    if (cooperative) narrow(workspace + offsets.narrowed, workspace + offsets.scales);
    for (const Pass& pass : passes(false)) cooperative ? record_cooperative(pass) : record_tiles(pass);
  }

 private:
  Flag is_aligned() const { return products_.columns % group_columns == 0; }

  bool takes_bytes(const Pass& pass) const {
    return target_.tier >= Tier::integer_dot && !products_.exact && pass.settings.format.quantised();
  }

  // Only product_vector can join matrices, and only those of one format.
  std::vector<Pass> passes(bool joins) const {
    std::vector<Pass> all;
    for (const auto& [matrix, bias, result] : products_.items) {
      const Settings settings{matrix.format, Finish::store,    products_.activation, is_aligned(),
                              epsilon_,      routes_.row_uses, routes_.experts};
      auto pass =
          std::ranges::find_if(all, [&](const Pass& each) { return joins && each.settings.format == settings.format; });
      if (pass == all.end())
        pass = all.insert(pass, {settings, input_, products_.finish == kit::Finish::store && !all.empty()});
      Parameters& parameters = pass->parameters;
      const size_t place = std::ranges::find(parameters.rows, 0) - parameters.rows.begin();
      parameters.matrices[place] = matrix.address;
      parameters.biases[place] = bias;
      parameters.results[place] = result;
      parameters.rows[place] = matrix.rows / routes_.experts;
    }
    Pass& last = all.back();
    if (products_.finish == kit::Finish::add) {
      last.settings.finish = Finish::add;
      last.parameters.other = products_.residual;
    } else if (products_.finish == kit::Finish::gate) {
      last.settings.finish = all.size() == 1 ? Finish::gate : Finish::multiply;
      last.parameters.other = last.parameters.results[0];
    }
    return all;
  }

  // Of product_vector, for each of a workgroup's tokens. Without digits it reads floats from memory.
  uint32_t tokens_that_fit(const Pass& pass, uint32_t digits) const {
    const uint32_t threads = frame_.threads(vector_threads);
    const uint32_t input_bytes = digits == 0 ? 0 : (32 * digits + 12) * divide_up(products_.columns, group_columns);
    const uint32_t sum_bytes = 4 * (threads + threads / target_.subgroup) + 16;  // with room for alignment
    return (target_.shared_bytes - pass.settings.format.table_bytes()) / (input_bytes + sum_bytes);
  }

  uint32_t digits_of(const Pass& pass) const {
    uint32_t digits = takes_bytes(pass) ? 2 : 0;
    while (digits > 0 && tokens_that_fit(pass, digits) == 0) --digits;
    return digits;
  }

  // Workgroups that read the same weights, each for its own tokens.
  uint32_t batches_of(const Pass& pass) const {
    if (routes_.row_uses > 0) return input_.tokens;
    const uint32_t digits = digits_of(pass);
    const uint32_t most_tokens = digits > 0 ? most_integer_tokens : fewest_slices;
    return divide_up(input_.tokens, std::min(tokens_that_fit(pass, digits), most_tokens));
  }

  void record_vectors() const {
    const std::vector<Pass> all = passes(true);
    const uint32_t groups = divide_up(products_.columns, group_columns);
    const uint32_t threads = frame_.threads(vector_threads);
    uint32_t all_tiles = 0;
    for (const Pass& pass : all) all_tiles += pass.tiles() * batches_of(pass);
    // Each workgroup reads whole rows of the input, so there are no more than fill the device, unless the matrix is
    // tall. With several tokens, a core has the registers for only one.
    const uint32_t workgroups_per_core = routes_.row_uses == 0 && input_.tokens > 1 ? 1 : 2;
    const uint32_t filling = std::max<uint32_t>(target_.cores * workgroups_per_core, 4) - (all.size() - 1);
    const uint32_t tiles = std::min(divide_up(all_tiles, filling), threads / tile_rows / fewest_slices);

    for (const Pass& pass : all) {
      const uint32_t workgroup_tiles = pass.settings.finish == Finish::gate ? round_up(tiles, 2) : tiles;
      const uint32_t thread_groups = divide_up(groups, threads / tile_rows / workgroup_tiles);
      const uint32_t in_flight = std::min(groups_in_flight(pass.settings.format), thread_groups);
      const uint32_t tokens = divide_up(input_.tokens, batches_of(pass));
      const struct {
        Settings product;
        uint32_t in_flight, groups, workgroup_tiles, digits, tokens;
      } settings{pass.settings, in_flight, groups, workgroup_tiles, digits_of(pass), tokens};
      frame_.dispatch({settings.digits > 0 ? "product_vector_integer" : "product_vector", threads, settings},
                      pass.parameters,
                      {uint64_t{divide_up(pass.tiles(), workgroup_tiles)} * divide_up(input_.tokens, tokens),
                       fetch_work * workgroup_tiles * tile_rows * products_.columns * tokens, pass.beside_last});
    }
  }

  void record_tiles(const Pass& pass) const {
    frame_.dispatch({takes_bytes(pass) ? "product_tiles_integer" : "product_tiles", 2 * tile_side, pass.settings},
                    pass.parameters, pass.grid(tile_side, tile_side));
  }

  // Leaves the input as product_cooperative reads it.
  void narrow(Address result, Address scales) {
    const struct {
      Address source, weight, result, scales;
      uint32_t width;
      float epsilon;
    } parameters{input_.source, input_.source_factors, result, scales, products_.columns, std::exchange(epsilon_, -1)};
    frame_.dispatch({"narrow_rows", frame_.threads(products_.columns / 16), is_aligned()}, parameters,
                    {products_.rows, fetch_work * products_.columns});
    input_.source = result;
    input_.source_factors = scales;
  }

  // For many tokens, the widest that is more than half full and gives half of the cores a workgroup.
  Blocking choose_blocking(const Pass& pass) const {
    for (const Blocking& blocking : {single_blocking, double_blocking}) {
      if (routes_.row_uses == 0 && input_.tokens <= blocking.tokens(target_)) return blocking;
    }
    for (const Blocking& blocking : {wide_blocking, middle_blocking}) {
      const uint32_t tokens = blocking.tokens(target_);
      const bool is_busy =
          2 * input_.tokens > tokens && 2 * pass.grid(blocking.rows(target_), tokens).workgroups >= target_.cores;
      if (routes_.row_uses > 0 ? tokens == routes_.tile_tokens : is_busy) return blocking;
    }
    return narrow_blocking;
  }

  void record_cooperative(const Pass& pass) const {
    const Blocking blocking = fit(choose_blocking(pass), target_, pass.settings.format);
    const struct {
      Settings product;
      Blocking blocking;
      Flag whole_vectors;
    } settings{pass.settings, blocking, pass.parameters.rows[0] % 4 == 0};
    frame_.dispatch({"product_cooperative", blocking.threads(target_), settings}, pass.parameters,
                    pass.grid(blocking.rows(target_), blocking.tokens(target_)));
  }

  const Frame& frame_;
  const Target& target_;
  const Products& products_;
  const Routes& routes_;
  Parameters input_;
  float epsilon_ = -1;  // of an RMS norm that is still to be applied
};

Products shape_of(const Setup& setup, const kit::Projection& projection) {
  return {.rows = setup.rows(projection.input),
          .columns = setup.width(projection.input),
          .norm = projection.norm,
          .exact = projection.exact,
          .finish = projection.finish,
          .activation = {projection.function}};
}

}  // namespace

uint64_t workspace_bytes(const Target& target, const Products& products) {
  return Workspace(target, products).arena.bytes();
}

void record(const Frame& frame, const Products& products, Address workspace) {
  if (products.rows > 0) ProductRecorder(frame, products).record(workspace);
}

uint32_t expert_tile_tokens(const Target& target, bool exact, uint32_t rows) {
  if (!is_cooperative(target, exact)) return tile_side;
  for (const Blocking& blocking : {wide_blocking, middle_blocking}) {
    if (rows >= blocking.tokens(target) * 3 / 4) return blocking.tokens(target);
  }
  return narrow_blocking.tokens(target);
}

uint64_t workspace_bytes(const Setup& setup, const kit::Projection& projection) {
  return workspace_bytes(setup.target, shape_of(setup, projection));
}

void record(const Frame& frame, const kit::Projection& projection) {
  Products products = shape_of(frame, projection);
  products.input = frame.address(projection.input);
  products.residual = frame.address(projection.residual);
  for (const kit::Product& product : projection.products) {
    const kit::ValueId result = projection.finish == kit::Finish::store ? product.output : projection.output;
    products.items.push_back({frame.matrix(product.weight), frame.address(product.bias), frame.address(result)});
  }
  record(frame, products, frame.workspace);
}

}  // namespace engine::vulkan
