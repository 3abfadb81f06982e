// Revenant through its public API. The variants float32, bfloat16 and int8 step a session; eager
// and float64 call the module. The suffix "+avx2" keeps to AVX2.
#include <stdexcept>

#include "hwy/targets.h"
#include "revenant/base/thread_pool.h"
#include "revenant/bench/peers/engine.h"
#include "revenant/bench/rnn_model.h"
#include "revenant/bench/rnn_peak.h"

namespace revenant::bench {
namespace {

class Eager final : public Engine {
 public:
  Eager(const RnnProblem& problem, DType dtype) : model_(problem, dtype) {}

  void run() override { output_ = model_.forward()[0]; }
  std::vector<float> output() const override { return output_.to(kFloat32).to_vector<float>(); }

 private:
  RnnModel model_;
  Tensor output_;
};

class Planned final : public Engine {
 public:
  Planned(const RnnProblem& problem, int threads, WeightPrecision precision)
      : pool_(threads),
        session_(RnnModel(problem),
                 {.precision = precision, .pool = threads > 1 ? &pool_ : nullptr}) {}

  void run() override { session_.step(); }
  std::vector<float> output() const override { return session_.output().to_vector<float>(); }

 private:
  ThreadPool pool_;
  RnnSession session_;
};

// Applies the variant's suffix, and returns the rest.
std::string limit_instructions(const std::string& variant) {
  if (!variant.ends_with("+avx2")) return variant;
  hwy::DisableTargets(HWY_AVX2 - 1);
  return variant.substr(0, variant.rfind('+'));
}

}  // namespace

std::unique_ptr<Engine> make_engine(const RnnProblem& problem, int threads,
                                    const std::string& variant) {
  const std::string kind = limit_instructions(variant);
  const auto planned = [&](WeightPrecision precision) {
    return std::make_unique<Planned>(problem, threads, precision);
  };
  if (kind == "float32") return planned(WeightPrecision::kFloat32);
  if (kind == "bfloat16") return planned(WeightPrecision::kBFloat16);
  if (kind == "int8") return planned(WeightPrecision::kInt8);
  if (kind == "eager") return std::make_unique<Eager>(problem, kFloat32);
  if (kind == "float64") return std::make_unique<Eager>(problem, kFloat64);
  throw std::invalid_argument("there is no variant named " + variant);
}

// The target, and the FMA peak in operations per second.
std::string describe_engine(const std::string& variant) {
  limit_instructions(variant);
  return std::string(simd_target()) + " " + std::to_string(measure_fma_peak());
}

}  // namespace revenant::bench
