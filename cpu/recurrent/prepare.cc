#include <algorithm>
#include <atomic>
#include <memory>
#include <numeric>
#include <type_traits>
#include <vector>

#include "revenant/base/addressable.h"
#include "revenant/base/thread_pool.h"
#include "revenant/cpu/elements.h"
#include "revenant/cpu/gemm/request.h"
#include "revenant/cpu/kernels.h"
#include "revenant/cpu/recurrent/block.h"
#include "revenant/cpu/recurrent/single_step.h"
#include "revenant/tensor/weight_kernel.h"

namespace revenant::cpu {
namespace {

using ops::Recurrent;

size_t aligned(size_t bytes) { return (bytes + 63) / 64 * 64; }

std::span<const View> weight_operands(const Views& operands) {
  return {operands.begin() + Recurrent::kFirstWeight, operands.end()};
}

bool has_peepholes(const Recurrent& op, const Views& operands) {
  for (int64_t pass = 0; pass < op.layers * op.directions(); ++pass) {
    if (operands[Recurrent::weight_index(pass, Recurrent::kPeepholes)].present) return true;
  }
  return false;
}

template <typename T>
Sequence<T> sequence_of(const View& view, bool rows_first, const int64_t* order) {
  if (!view.present) return {};
  return {.data = view.as<T>(),
          .time_stride = view.strides[rows_first ? 1 : 0],
          .row_stride = view.strides[rows_first ? 0 : 1],
          .feature_stride = view.strides[2],
          .order = order};
}

int64_t length_at(const View& lengths, int64_t row) {
  return integer_at(lengths, row * lengths.strides[0]);
}

// Reports the first that is out of range.
bool check_lengths(const View& lengths, int64_t steps, Fault* fault) {
  for (int64_t row = 0; row < lengths.sizes[0]; ++row) {
    const int64_t length = length_at(lengths, row);
    if (length >= 0 && length <= steps) continue;
    refuse_length(fault, row, length, steps);
    return false;
  }
  return true;
}

// Sorts the lengths into `sorted`. Returns `order`, filled with the row that each came from, or
// null if they were sorted already.
const int64_t* sort_lengths(const View& given, int64_t* sorted, int64_t* order) {
  const int64_t rows = given.sizes[0];
  const auto length = [&](int64_t row) { return length_at(given, row); };
  for (int64_t row = 0; row < rows; ++row) sorted[row] = length(row);
  if (std::is_sorted(sorted, sorted + rows, std::greater<>())) return nullptr;
  std::iota(order, order + rows, 0);
  std::sort(order, order + rows, [sorted](int64_t a, int64_t b) {
    return sorted[a] != sorted[b] ? sorted[a] > sorted[b] : a < b;
  });
  std::transform(order, order + rows, sorted, length);
  return order;
}

template <typename T>
class RecurrentKernel final : public WeightKernel {
 public:
  // The embedding is that of an EmbeddedRecurrent, or absent.
  RecurrentKernel(const Recurrent& op, const KernelRequest& request, const View& embedding = {})
      : shape_(op, request.operands),
        schedule_(shape_, kCanPack, all_constant(weight_operands(request.operands)),
                  request.threads),
        gate_order_(op.gate_order),
        batch_first_(op.batch_first),
        formats_(packed_once() ? choose_formats(request.precision, shape_, schedule_)
                               : PassFormats{}),
        workers_(schedule_.split == Split::kRows ? request.threads : 1),
        weights_bytes_(count_weights_bytes()) {
    for (int64_t direction = 0; direction < shape_.directions; ++direction) {
      CellCode<T>& code = codes_[direction];
      code = cell_code<T>(op, direction, has_peepholes(op, request.operands));
      code.options.hidden_size = shape_.hidden;
      code.options.lanes = schedule_.layout.lanes;
    }
    const bool has_lengths = request.operands[Recurrent::kLengths].present;
    if constexpr (kCanPack) {
      if (packed_once()) pack_once(request);
      if (embedding.present) fold_embedding(embedding, request);
      if (packed_ && !has_lengths && single_step().is_suited())
        run_single_step_ = single_step_function();
    }
    lengths_offset_ = packed_once() ? 0 : weights_bytes_;
    blocks_offset_ =
        lengths_offset_ + (has_lengths ? aligned(2 * shape_.batch * sizeof(int64_t)) : 0);
  }

  size_t scratch_bytes() const override {
    return blocks_offset_ + addressable_bytes(workers_ * schedule_.block_size * int64_t{sizeof(T)});
  }

  bool reads_operand(size_t index) const override {
    return index < Recurrent::kFirstWeight || !packed_once();
  }

  WeightPrecision precision() const override {
    return precision_of(formats_.state == PackedFormat::kFloat32 ? formats_.input : formats_.state);
  }

  void run(const KernelCall& call) const override {
    if constexpr (kCanPack) {
      const std::span<const int64_t> sizes = call.operands.begin()->sizes;
      if (run_single_step_ != nullptr && sizes[0] == 1 && sizes[1] == 1 &&
          run_single_step_(single_step(), call, reinterpret_cast<T*>(call.scratch)))
        return;
    }
    run_any(call);
  }

 private:
  static constexpr bool kCanPack = std::is_same_v<T, float>;

  SingleStep single_step() const
    requires kCanPack
  {
    return {shape_, schedule_, packed_.get(), codes_[0]};
  }

  [[gnu::noinline]] void run_any(const KernelCall& call) const {
    const View& input = call.operands[Recurrent::kInput];
    const int64_t steps = input.sizes[batch_first_ ? 1 : 0];
    Lengths lengths{.rows = input.sizes[batch_first_ ? 0 : 1], .longest = steps};
    if (lengths.rows == 0) return;
    const int64_t* order = nullptr;
    if (const View& given = call.operands[Recurrent::kLengths]; given.present) {
      if (!check_lengths(given, steps, call.fault)) return;
      auto* sorted = reinterpret_cast<int64_t*>(call.scratch + lengths_offset_);
      order = sort_lengths(given, sorted, sorted + lengths.rows);
      lengths.sorted = sorted;
    }
    const StackTensors<T> tensors{sequence_of<T>(input, batch_first_, order),
                                  sequence_of<T>(call.operands[Recurrent::kH0], false, order),
                                  sequence_of<T>(call.operands[Recurrent::kC0], false, order),
                                  sequence_of<T>(call.results[0], batch_first_, order),
                                  sequence_of<T>(call.results[1], false, order),
                                  sequence_of<T>(call.results[2], false, order)};
    run_blocks(call, tensors, lengths);
  }

  struct PackedStack final : Derived {
    PackedStack(const RecurrentKernel& kernel, const Views& operands, DoneReading done_reading)
        : layout(kernel.schedule_.layout),
          gate_order(kernel.gate_order_),
          memory(allocate_packed(kernel.weights_bytes_)),
          passes(kernel.arrange_weights(operands, memory.get(), done_reading)) {}

    // `index` counts from the first weight.
    void unpack(size_t index, void* out) const noexcept override {
      const auto slot = static_cast<Recurrent::WeightSlot>(index % Recurrent::kWeightSlots);
      if constexpr (kCanPack) {
        unpack_weights(passes[index / Recurrent::kWeightSlots], layout, gate_order, slot,
                       static_cast<T*>(out));
      }
    }

    GateLayout layout;
    Recurrent::GateOrder gate_order;
    std::shared_ptr<std::byte> memory;
    const PassWeights<T>* passes;
  };

  bool packed_once() const { return schedule_.source == WeightSource::kPackedOnce; }
  size_t table_bytes() const { return aligned(shape_.passes() * sizeof(PassWeights<T>)); }

  size_t count_weights_bytes() const {
    size_t bytes = table_bytes();
    for (int64_t pass = 0; pass < shape_.passes() && schedule_.layout.interleaved; ++pass) {
      bytes += packed_pass_bytes(shape_, pass, schedule_.layout, formats_);
    }
    return bytes;
  }

  // Fills `memory` with a table of the passes' weights, and then with those that are packed.
  const PassWeights<T>* arrange_weights(const Views& operands, std::byte* memory,
                                        DoneReading done_reading) const {
    auto* table = reinterpret_cast<PassWeights<T>*>(memory);
    memory += table_bytes();
    for (int64_t pass = 0; pass < shape_.passes(); ++pass) {
      std::construct_at(table + pass, live_weights<T>(shape_, gate_order_, operands, pass));
      if constexpr (kCanPack) {
        if (!schedule_.layout.interleaved) continue;
        table[pass] = pack_weights(table[pass], schedule_.layout, formats_, memory, done_reading);
        memory += packed_pass_bytes(shape_, pass, schedule_.layout, formats_);
      }
    }
    return table;
  }

  void pack_once(const KernelRequest& request) {
    const Derivation how{
        "recurrent",
        {static_cast<int64_t>(formats_.input), static_cast<int64_t>(formats_.state),
         static_cast<int64_t>(gate_order_), shape_.directions, shape_.gates, shape_.resets_first,
         schedule_.layout.padded, schedule_.layout.lanes}};
    const auto stack = std::static_pointer_cast<const PackedStack>(
        request.packed(how, weight_operands(request.operands), [&](DoneReading done_reading) {
          return std::make_shared<PackedStack>(*this, request.operands, done_reading);
        }));
    packed_ = {stack, stack->passes};
  }

  void fold_embedding(const View& embedding, const KernelRequest& request) {
    struct Folded {
      std::shared_ptr<const PassWeights<T>> packed;  // Kept, so that its address names it.
      std::vector<PassWeights<T>> passes;
      std::vector<std::vector<T>> products = {};
    };
    const MatrixView<T> rows{embedding.as<T>(), embedding.sizes[0], embedding.sizes[1],
                             embedding.sizes[1]};
    const auto folded = request.packed_value<Folded>(
        {"embedding", {reinterpret_cast<intptr_t>(packed_.get())}}, {&embedding, 1}, [&] {
          Folded made{packed_, {packed_.get(), packed_.get() + shape_.passes()}};
          for (int64_t direction = 0; direction < shape_.directions; ++direction) {
            GateMatrix<T>& input = made.passes[direction].input;
            T* products = made.products.emplace_back(rows.rows * input.packed.columns).data();
            gemm(rows, input.packed, {products, input.packed.columns, input.packed_bias});
            input.products = products;
          }
          return made;
        });
    packed_ = {folded, folded->passes.data()};
  }

  // Results do not depend on it, so it is harmless that threads which share the kernel race for it.
  bool next_start(int64_t steps) const {
    if (steps != 1 || !schedule_.alternates) return false;
    const bool backwards = !started_backwards_.load(std::memory_order_relaxed);
    started_backwards_.store(backwards, std::memory_order_relaxed);
    return backwards;
  }

  void run_blocks(const KernelCall& call, const StackTensors<T>& tensors,
                  const Lengths& lengths) const {
    const int64_t steps = lengths.longest;
    const bool threaded =
        schedule_.split != Split::kNone && call.pool && worth_threads(shape_, lengths.rows, steps);
    const PassWeights<T>* weights =
        packed_ ? packed_.get() : arrange_weights(call.operands, call.scratch, kKeepConstants);
    const bool starts_backwards = next_start(steps);
    const auto run_block = [&](const StackTensors<T>& rows, const Lengths& range, int worker) {
      T* memory = reinterpret_cast<T*>(call.scratch + blocks_offset_);
      Block<T>{shape_,
               schedule_,
               weights,
               codes_.data(),
               rows,
               range,
               steps,
               memory + worker * schedule_.block_size,
               threaded ? call.pool : nullptr,
               starts_backwards}
          .run();
    };
    const int64_t size = schedule_.block_rows;
    if (lengths.rows <= size) return run_block(tensors, lengths.range(0, lengths.rows), 0);

    const auto run_numbered = [&](int64_t block, int worker) {
      const int64_t first = block * size;
      run_block(tensors.from_row(first), lengths.range(first, std::min(size, lengths.rows - first)),
                worker);
    };
    const int64_t blocks = (lengths.rows + size - 1) / size;
    if (threaded && workers_ > 1 && call.pool->size() <= workers_) {
      return call.pool->parallel_for(blocks, run_numbered);
    }
    for (int64_t block = 0; block < blocks; ++block) run_numbered(block, 0);
  }

  StackShape shape_;
  Schedule schedule_;
  Recurrent::GateOrder gate_order_;
  bool batch_first_;
  PassFormats formats_;
  int workers_;
  size_t weights_bytes_;
  // Scratch holds the weights unless they are packed once, the lengths, then each worker's block.
  size_t lengths_offset_ = 0;
  size_t blocks_offset_ = 0;
  std::array<CellCode<T>, 2> codes_;
  std::shared_ptr<const PassWeights<T>> packed_;  // One for each pass.
  SingleStepFunction run_single_step_ = nullptr;
  // On a cache line of its own, since it is the only member that is written.
  alignas(64) mutable std::atomic<bool> started_backwards_ = false;
};

}  // namespace

[[gnu::cold]] KernelPtr prepare(const Recurrent& op, const KernelRequest& request) {
  if (request.operands[Recurrent::kInput].dtype == kFloat64)
    return prepare_linked<Recurrent, &prepare_in_float64>(op, request);
  return std::make_unique<RecurrentKernel<float>>(op, request);
}

[[gnu::cold]] KernelPtr prepare_in_float64(const Recurrent& op, const KernelRequest& request) {
  return std::make_unique<RecurrentKernel<double>>(op, request);
}

[[gnu::cold]] KernelPtr prepare(const ops::EmbeddedRecurrent& op, const KernelRequest& request) {
  const View& embedding = *(request.operands.end() - 1);
  KernelRequest of_layer = request;
  of_layer.operands = std::span(request.operands.begin(), request.operands.end() - 1);
  return std::make_unique<RecurrentKernel<float>>(op.layer, of_layer, embedding);
}

}  // namespace revenant::cpu
