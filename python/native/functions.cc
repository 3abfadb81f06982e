// The engine's functions and ops by name, for the capture to call.
#include "revenant/tensor/functions.h"

#include <functional>
#include <map>

#include "revenant/base/text.h"
#include "revenant/python/native/arguments.h"
#include "revenant/tensor/accessors.h"
#include "revenant/tensor/dispatch.h"
#include "revenant/tensor/ops/list.h"

namespace revenant::python {
namespace {

using Function = std::function<Tensor(const nb::tuple&)>;
using Table = std::map<std::string, Function, std::less<>>;

template <typename... Parameters>
Function function(Tensor (*callee)(Parameters...)) {
  return [callee](const nb::tuple& given) {
    if (given.size() != sizeof...(Parameters))
      refuse("expected ", sizeof...(Parameters), " arguments, but got ", given.size());
    return [&]<size_t... I>(std::index_sequence<I...>) {
      return callee(Argument<std::remove_cvref_t<Parameters>>::from(given[I])...);
    }(std::index_sequence_for<Parameters...>());
  };
}

template <typename Enum>
Enum choice(const std::string& word, std::initializer_list<std::string_view> words) {
  const auto* found = std::ranges::find(words, word);
  if (found == words.end()) fail(ErrorKind::kUnsupported, "there is no mode ", quote(word));
  return static_cast<Enum>(found - words.begin());
}

PadMode pad_mode(const std::string& word) {
  return choice<PadMode>(word, {"constant", "reflect", "replicate", "circular"});
}

// The functions below take the options that Python cannot spell as plain arguments.
Tensor cast(const Tensor& x, DType dtype) { return x.to(dtype); }
Tensor scalar(const TensorOrScalar& value, DType dtype) { return as_tensor(value, dtype); }
Tensor filled(const Shape& sizes, const TensorOrScalar& value, DType dtype) {
  return full(sizes, value, dtype);
}
Tensor count(const Dim& start, const Dim& end, const Dim& step) { return arange(start, end, step); }
Tensor gelu_of(const Tensor& x, const std::string& approximate) {
  return gelu(x, choice<GeluApproximation>(approximate, {"none", "tanh"}));
}
Tensor padded(const Tensor& x, const Shape& pads, const std::string& mode, double value) {
  return pad(x, pads, pad_mode(mode), value);
}
Tensor einsum_of(const std::string& equation, const Tensors& operands) {
  return einsum(equation, operands);
}
Tensor attention(const Tensor& query, const Tensor& key, const Tensor& value, const Tensor& mask,
                 bool is_causal, std::optional<double> scale) {
  return scaled_dot_product_attention(query, key, value, {mask, is_causal, scale});
}
Tensor stft_of(const Tensor& x, int64_t n_fft, int64_t hop, const Tensor& window, bool normalized,
               bool onesided) {
  return stft(x, n_fft, {hop, window, false, PadMode::kReflect, normalized, onesided});
}
Tensor istft_of(const Tensor& x, int64_t n_fft, int64_t hop, const Tensor& window, bool center,
                bool normalized, bool onesided, const std::optional<Dim>& length) {
  return istft(x, n_fft, {hop, window, center, PadMode::kReflect, normalized, onesided, length});
}
Tensor interpolated(const Tensor& x, const Shape& size, const std::vector<double>& scales,
                    const std::string& mode, bool align_corners, bool antialias) {
  return interpolate(
      x,
      {size, scales, choice<Interpolation>(mode, {"nearest", "nearest-exact", "linear", "cubic"}),
       align_corners, antialias});
}

#define REVENANT_NAMED(name) {#name, function(revenant::name)}

const Table& functions() {
  // clang-format off
  static const Table table = {
      REVENANT_NAMED(add), REVENANT_NAMED(sub), REVENANT_NAMED(mul), REVENANT_NAMED(div),
      REVENANT_NAMED(remainder), REVENANT_NAMED(pow), REVENANT_NAMED(maximum),
      REVENANT_NAMED(minimum), REVENANT_NAMED(eq), REVENANT_NAMED(ne), REVENANT_NAMED(lt),
      REVENANT_NAMED(le), REVENANT_NAMED(gt), REVENANT_NAMED(ge), REVENANT_NAMED(logical_and),
      REVENANT_NAMED(logical_or), REVENANT_NAMED(logical_not), REVENANT_NAMED(where),
      REVENANT_NAMED(bitwise_and), REVENANT_NAMED(bitwise_or), REVENANT_NAMED(bitwise_xor),
      REVENANT_NAMED(abs), REVENANT_NAMED(neg), REVENANT_NAMED(sign), REVENANT_NAMED(floor),
      REVENANT_NAMED(ceil), REVENANT_NAMED(round), REVENANT_NAMED(relu), REVENANT_NAMED(exp),
      REVENANT_NAMED(log), REVENANT_NAMED(sqrt), REVENANT_NAMED(rsqrt), REVENANT_NAMED(reciprocal),
      REVENANT_NAMED(sin), REVENANT_NAMED(cos), REVENANT_NAMED(tan), REVENANT_NAMED(asin),
      REVENANT_NAMED(acos), REVENANT_NAMED(atan), REVENANT_NAMED(sinh), REVENANT_NAMED(cosh),
      REVENANT_NAMED(asinh), REVENANT_NAMED(acosh), REVENANT_NAMED(atanh), REVENANT_NAMED(atan2),
      REVENANT_NAMED(erf), REVENANT_NAMED(sigmoid), REVENANT_NAMED(tanh), REVENANT_NAMED(softplus),
      REVENANT_NAMED(silu), REVENANT_NAMED(mish), REVENANT_NAMED(hardsigmoid),
      REVENANT_NAMED(hardswish), REVENANT_NAMED(leaky_relu), REVENANT_NAMED(elu),
      REVENANT_NAMED(prelu),

      REVENANT_NAMED(sum), REVENANT_NAMED(prod), REVENANT_NAMED(cumsum), REVENANT_NAMED(mean),
      REVENANT_NAMED(norm), REVENANT_NAMED(amax), REVENANT_NAMED(amin), REVENANT_NAMED(any),
      REVENANT_NAMED(all), REVENANT_NAMED(argmax), REVENANT_NAMED(argmin), REVENANT_NAMED(softmax),
      REVENANT_NAMED(log_softmax),

      REVENANT_NAMED(reshape), REVENANT_NAMED(permute), REVENANT_NAMED(squeeze),
      REVENANT_NAMED(unsqueeze), REVENANT_NAMED(expand), REVENANT_NAMED(slice),
      REVENANT_NAMED(select), REVENANT_NAMED(unfold), REVENANT_NAMED(cat), REVENANT_NAMED(stack),
      REVENANT_NAMED(flip), REVENANT_NAMED(tile), REVENANT_NAMED(index_select),
      REVENANT_NAMED(embedding), REVENANT_NAMED(gather),

      REVENANT_NAMED(matmul), REVENANT_NAMED(linear), REVENANT_NAMED(layer_norm),
      REVENANT_NAMED(batch_norm), REVENANT_NAMED(group_norm), REVENANT_NAMED(instance_norm),
      REVENANT_NAMED(rms_norm), REVENANT_NAMED(adaptive_avg_pool), REVENANT_NAMED(adaptive_max_pool),

      {"cast", function(cast)}, {"scalar", function(scalar)}, {"full", function(filled)},
      {"arange", function(count)}, {"gelu", function(gelu_of)}, {"pad", function(padded)},
      {"einsum", function(einsum_of)}, {"attention", function(attention)},
      {"stft", function(stft_of)}, {"istft", function(istft_of)},
      {"interpolate", function(interpolated)},
  };
  // clang-format on
  return table;
}

#undef REVENANT_NAMED

class DictReader : public FieldVisitor {
 public:
  explicit DictReader(const nb::dict& attributes) : attributes_(attributes) {}
  bool has_read_all() const { return count_ == attributes_.size(); }

 private:
  void visit(std::string_view name, AttributeValue& value) override {
    const nb::str key(name.data(), name.size());
    if (!attributes_.contains(key)) return;
    ++count_;
    std::visit([&]<typename T>(T& field) { field = Argument<T>::from(attributes_[key]); }, value);
  }

  const nb::dict& attributes_;
  size_t count_ = 0;
};

// A tuple among the operands is a list of sizes.
Tensors apply_op(const std::string& name, const nb::dict& attributes, const nb::tuple& given) {
  const auto type = std::ranges::find(ops::all_types(), name, &OpType::name);
  if (type == ops::all_types().end()) refuse("there is no op ", quote(name));
  DictReader reader(attributes);
  const Op op(**type, reader);
  if (!reader.has_read_all()) refuse(name, " lacks one of ", nb::repr(attributes).c_str());
  Tensors operands;
  for (const nb::handle operand : given) {
    operands.push_back(nb::isinstance<nb::tuple>(operand) ? list_operand(shape_from(operand))
                                                          : Argument<Tensor>::from(operand));
  }
  return dispatch(op, operands);
}

}  // namespace

void bind_functions(nb::module_& module) {
  module.def("call", [](const std::string& name, const nb::tuple& arguments) {
    const auto found = functions().find(name);
    if (found == functions().end()) refuse("there is no function ", quote(name));
    return found->second(arguments);
  });
  module.def("apply",
             [](const std::string& name, const nb::dict& attributes, const nb::tuple& operands) {
               return to_python(apply_op(name, attributes, operands));
             });
}

}  // namespace revenant::python
