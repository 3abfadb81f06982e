#include "tests/cpu/harness.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <deque>
#include <numeric>

#include "revenant/base/text.h"
#include "revenant/base/thread_pool.h"
#include "revenant/cpu/backend.h"

namespace revenant::cpu {
namespace {

// As floats these bytes are NaN, so reading what was never written shows.
constexpr uint8_t kUntouched = 0xFF;
constexpr int64_t kGuardBytes = 128;

int64_t count_of(const Ints& sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), int64_t{1}, std::multiplies<>());
}

template <typename Visit>
void visit_element(DType dtype, void* at, const Visit& visit) {
  if (dtype == kFloat32) visit(*static_cast<float*>(at));
  if (dtype == kFloat64) visit(*static_cast<double*>(at));
  if (dtype == kInt64) visit(*static_cast<int64_t*>(at));
  if (dtype == kInt32) visit(*static_cast<int32_t*>(at));
  if (dtype == kInt16) visit(*static_cast<int16_t*>(at));
  if (dtype == kInt8) visit(*static_cast<int8_t*>(at));
  if (dtype == kUInt8 || dtype == kBool) visit(*static_cast<uint8_t*>(at));
  if (dtype == kFloat16 || dtype == kBFloat16) visit(*static_cast<uint16_t*>(at));
}

// How axes lie in memory, whatever their sizes. They are listed from the innermost.
struct Arrangement {
  struct Axis {
    size_t index;
    int64_t step = 1;
    int64_t gap = 0;
  };
  std::vector<Axis> axes;
};

Arrangement arrange(size_t rank, bool strided, std::mt19937_64& random) {
  Arrangement arrangement;
  for (size_t axis = rank; axis-- > 0;) arrangement.axes.push_back({axis});
  if (!strided || random() % 3 == 0) return arrangement;
  if (random() % 2 == 0) std::ranges::shuffle(arrangement.axes, random);
  for (Arrangement::Axis& axis : arrangement.axes) {
    if (random() % 5 == 0) axis.step = std::array{2, 2, -1, 3, -2}[random() % 5];
    if (random() % 4 == 0) axis.gap = 1 + static_cast<int64_t>(random() % 3);
  }
  return arrangement;
}

// A tensor in memory of its own, with `guard` unused bytes on each side.
class Memory {
 public:
  Memory(const Array& array, const Arrangement& arrangement, int64_t guard)
      : array_(array), strides_(array.sizes.size()), first_(guard) {
    const auto bytes = static_cast<int64_t>(element_size(array.dtype));
    int64_t span = 1;
    int64_t stride = 1;
    for (const Arrangement::Axis& axis : arrangement.axes) {
      const int64_t size = std::max<int64_t>(array.sizes[axis.index], 1);
      strides_[axis.index] = stride * axis.step;
      const int64_t reach = (size - 1) * stride * std::abs(axis.step);
      span += reach;
      if (axis.step < 0) first_ += reach * bytes;
      stride *= size * std::abs(axis.step) + axis.gap;
    }
    bytes_.assign(span * bytes + 2 * guard, kUntouched);
  }

  View view(bool with_data) {
    if (!array_.present) return {};
    return {with_data ? bytes_.data() + first_ : nullptr, array_.sizes, strides_, array_.dtype,
            true};
  }

  void write() {
    each([&]<typename T>(T& element, size_t i) { element = static_cast<T>(array_.values[i]); });
  }

  // Also checks that nothing else was written.
  Array take() {
    each([&](auto& element, size_t i) {
      array_.values[i] = element;
      std::memset(&element, kUntouched, sizeof(element));
    });
    EXPECT_EQ(bytes_, std::vector<uint8_t>(bytes_.size(), kUntouched)) << "a stray write";
    return array_;
  }

 private:
  template <typename Visit>
  void each(const Visit& visit) {
    if (!array_.present) return;
    const auto bytes = static_cast<int64_t>(element_size(array_.dtype));
    size_t next = 0;
    for_each_index(array_.sizes, [&](const Ints& index) {
      const int64_t at =
          std::inner_product(index.begin(), index.end(), strides_.begin(), int64_t{0});
      visit_element(array_.dtype, bytes_.data() + first_ + at * bytes,
                    [&](auto& element) { visit(element, next); });
      ++next;
    });
  }

  Array array_;
  Ints strides_;
  int64_t first_;
  std::vector<uint8_t> bytes_;
};

std::vector<Array> infer_results(const Op& op, const std::vector<Array>& operands) {
  std::deque<TensorMeta> metas;
  std::vector<const TensorMeta*> pointers;
  for (const Array& operand : operands) {
    TensorMeta& meta =
        metas.emplace_back(TensorMeta::dense(operand.dtype, to_shape(operand.sizes)));
    if (op.signature().is_host(pointers.size())) {
      meta.values = to_shape(Ints(operand.values.begin(), operand.values.end()));
    }
    pointers.push_back(operand.present ? &meta : nullptr);
  }
  std::vector<Array> results;
  for (const TensorMeta& meta : op.infer(pointers))
    results.emplace_back(meta.dtype, to_ints(meta.sizes));
  return results;
}

// The operands and then the results of one call.
struct Tensors {
  Tensors(const Op& op, const std::vector<Array>& inputs, const std::vector<Arrangement>& layouts)
      : operands(inputs.size()) {
    for (const Array& input : inputs)
      memories.emplace_back(input, layouts[memories.size()], 0).write();
    for (const Array& result : infer_results(op, inputs)) {
      memories.emplace_back(result, layouts[memories.size()], kGuardBytes);
    }
  }

  Views operand_views() const { return std::span(views).first(operands); }
  Views result_views() const { return std::span(views).subspan(operands); }

  size_t operands;
  std::deque<Memory> memories;
  std::vector<View> views;
};

std::unique_ptr<Kernel> prepare(const KernelSet& kernels, const Op& op, std::vector<Array> operands,
                                const std::vector<Arrangement>& layouts,
                                const RunOptions& options) {
  for (size_t i = 0; i < options.largest.size(); ++i) {
    if (operands[i].sizes != options.largest[i])
      operands[i] = {operands[i].dtype, options.largest[i]};
  }
  Tensors tensors(op, operands, layouts);
  // Constants stay only for this call, so a kernel must copy what it keeps.
  for (Memory& memory : tensors.memories) {
    const size_t index = tensors.views.size();
    tensors.views.push_back(
        memory.view(index >= options.first_constant && index < operands.size()));
  }
  return kernels.prepare(op, {.operands = tensors.operand_views(),
                              .results = tensors.result_views(),
                              .device = kCpu,
                              .resizable = !options.largest.empty(),
                              .activation = options.activation,
                              .precision = options.precision,
                              .threads = options.threads});
}

void run_guarded(Backend& backend, const Kernel& kernel, const Tensors& tensors, int threads) {
  const size_t size = kernel.scratch_bytes() + kGuardBytes;
  const std::shared_ptr<void> scratch(backend.allocate(size, kCpu),
                                      [&](void* data) { backend.deallocate(data, size, kCpu); });
  auto* bytes = static_cast<std::byte*>(scratch.get());
  std::memset(bytes, kUntouched, size);
  ThreadPool pool(threads);
  kernel.run(
      {tensors.operand_views(), tensors.result_views(), bytes, threads > 1 ? &pool : nullptr});
  EXPECT_EQ(std::count(bytes + size - kGuardBytes, bytes + size, std::byte{kUntouched}),
            kGuardBytes)
      << "a write past the scratch memory";
}

}  // namespace

Array::Array(DType type, Ints shape, std::vector<Number> elements)
    : present(true), dtype(type), sizes(std::move(shape)), values(std::move(elements)) {
  values.resize(count_of(sizes));
}

int64_t Array::place(const Ints& index) const {
  const int64_t* size = sizes.data();
  const size_t rank = sizes.size();
  const int64_t* at = index.data() + index.size() - rank;
  int64_t place = 0;
  for (size_t i = 0; i < rank; ++i) place = place * size[i] + (size[i] == 1 ? 0 : at[i]);
  return place;
}

void for_each_index(const Ints& sizes, const std::function<void(const Ints&)>& visit) {
  Ints index(sizes.size());
  for (int64_t left = count_of(sizes); left > 0; --left) {
    visit(index);
    for (size_t axis = sizes.size(); axis-- > 0;) {
      if (++index[axis] < sizes[axis]) break;
      index[axis] = 0;
    }
  }
}

Array tabulate(DType dtype, const Ints& sizes, const std::function<Number(const Ints&)>& value) {
  Array array(dtype, sizes);
  Number* next = array.values.data();
  for_each_index(sizes, [&](const Ints& index) { *next++ = value(index); });
  return array;
}

int64_t KernelTest::between(int64_t low, int64_t high) {
  return low + static_cast<int64_t>(random_() % static_cast<uint64_t>(high - low + 1));
}

Ints KernelTest::random_sizes(int64_t rank, int64_t most) {
  Ints sizes;
  for (int64_t axis = 0; axis < rank; ++axis) {
    sizes.push_back(between(1, std::min(most, any_of<int64_t>({2, 5, 20, 70}))));
    most /= sizes.back();
  }
  std::ranges::shuffle(sizes, random_);
  return sizes;
}

Array KernelTest::random_array(DType dtype, const Ints& sizes, double bound) {
  Array array(dtype, sizes);
  for (Number& value : array.values) {
    const double real =
        bound * std::ldexp(static_cast<double>(between(-(1LL << 52), 1LL << 52)), -52);
    if (dtype == kFloat32 || dtype == kFloat64) {
      value = dtype == kFloat32 ? static_cast<float>(real) : real;
    } else if (dtype == kBool) {
      value = real > 0 ? 1 : 0;
    } else {
      const bool has_sign = dtype != kUInt8 && !is_floating_point(dtype);
      value = std::round(10 * (has_sign ? real : std::abs(real)));
    }
  }
  return array;
}

Ints KernelTest::grown(Ints sizes) {
  for (int64_t& size : sizes) size += one_in(2) ? between(0, 3) : 0;
  return sizes;
}

std::vector<Array> KernelTest::run(const Op& op, const std::vector<Array>& operands,
                                   const RunOptions& options) {
  const std::shared_ptr<ComputingBackend> backend = make_backend();
  const StrideSupport support =
      options.contiguous ? StrideSupport{} : backend->kernels().stride_support(op);
  std::vector<Arrangement> layouts;
  for (const Array& operand : operands) {
    layouts.push_back(arrange(operand.sizes.size(), support.operand(layouts.size()), random_));
  }
  bool has_elements = false;
  for (const Array& result : infer_results(op, operands)) {
    layouts.push_back(
        arrange(result.sizes.size(), support.result(layouts.size() - operands.size()), random_));
    has_elements = has_elements || !result.values.empty();
  }
  const auto kernel = prepare(backend->kernels(), op, operands, layouts, options);
  Tensors tensors(op, operands, layouts);
  for (Memory& memory : tensors.memories) {
    const size_t index = tensors.views.size();
    const bool read = index >= operands.size() || kernel->reads_operand(index);
    tensors.views.push_back(read ? memory.view(true) : View{});
  }
  if (has_elements) run_guarded(*backend, *kernel, tensors, options.threads);
  std::vector<Array> results;
  for (size_t i = operands.size(); i < layouts.size(); ++i)
    results.push_back(tensors.memories[i].take());
  return results;
}

std::string KernelTest::error_of(const Op& op, const std::vector<Array>& operands,
                                 const RunOptions& options) {
  try {
    run(op, operands, options);
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

testing::AssertionResult matches(const Array& actual, const Array& expected, double relative,
                                 double absolute) {
  if (actual.sizes != expected.sizes || actual.dtype != expected.dtype) {
    return testing::AssertionFailure()
           << text(actual.dtype, actual.sizes, " should be ", expected.dtype, expected.sizes);
  }
  for (size_t i = 0; i < actual.values.size(); ++i) {
    const Number got = actual.values[i];
    Number wanted = expected.values[i];
    if (actual.dtype == kFloat32) wanted = static_cast<float>(wanted);
    if (actual.dtype == kFloat64) wanted = static_cast<double>(wanted);
    if (got == wanted || (std::isnan(got) && std::isnan(wanted))) continue;
    if (std::isfinite(wanted) && std::abs(got - wanted) <= absolute + relative * std::abs(wanted))
      continue;
    return testing::AssertionFailure()
           << "element " << i << " of " << text(actual.dtype, actual.sizes) << " is " << got
           << ", not " << wanted;
  }
  return testing::AssertionSuccess();
}

}  // namespace revenant::cpu
