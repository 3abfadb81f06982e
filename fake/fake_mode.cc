#include "revenant/fake/fake_mode.h"

#include <algorithm>
#include <map>
#include <mutex>

#include "revenant/tensor/accessors.h"
#include "revenant/tensor/dispatch.h"
#include "revenant/tensor/symbolic/expression.h"

namespace revenant {
namespace {

struct Usage {
  int64_t live = 0;
  int64_t peak = 0;
};

// Outlives the mode, because its tensors may, and they can end on any thread.
class Ledger {
 public:
  void add(Device device, int64_t bytes) {
    const std::scoped_lock lock(mutex_);
    Usage& usage = usage_[device];
    usage.live = (Dim(usage.live) + bytes).value();
    usage.peak = std::max(usage.peak, usage.live);
  }

  Usage usage(Device device) {
    const std::scoped_lock lock(mutex_);
    return usage_[device];
  }

 private:
  std::mutex mutex_;
  std::map<Device, Usage> usage_;
};

int64_t counted_bytes(const Dim& nbytes) {
  return std::max<int64_t>(0, symbolic::example_of(nbytes).value_or(symbolic::lower_bound(nbytes)));
}

}  // namespace

class FakeMode::Mode : public DispatchMode {
 public:
  Tensors run(const Op& op, std::span<const Tensor> operands,
              std::optional<Device> device) override {
    // A trace already runs on fake tensors, and must see every op.
    if (is_tracing()) return outer()->run(op, operands, device);
    return fake_results(op, operands, infer_call(op, operands, device), this);
  }

  Storage allocate(const Dim& nbytes, Device device) override {
    const int64_t bytes = counted_bytes(nbytes);
    ledger_->add(device, bytes);
    const auto release = [ledger = ledger_, device, bytes](void* /*none*/) {
      ledger->add(device, -bytes);
    };
    return Storage::fake(nbytes, device, std::shared_ptr<void>(nullptr, release));
  }

  bool is_tracing() const override { return outer() != nullptr && outer()->is_tracing(); }

  void check_read(const Tensor& tensor, std::string_view attempt) const override {
    if (outer() != nullptr) outer()->check_read(tensor, attempt);
  }

  Tensor to_fake(const Tensor& real) {
    if (real.is_fake() || is_tracing()) return real;
    Storage& stand_in = stand_ins_[real.storage().id()];
    if (!stand_in.defined()) stand_in = allocate(real.storage().nbytes(), real.device());
    return tensor_on(stand_in, meta_of(real));
  }

  Usage usage(Device device) const { return ledger_->usage(device); }

 private:
  std::shared_ptr<Ledger> ledger_ = std::make_shared<Ledger>();
  std::map<uint64_t, Storage> stand_ins_;
};

FakeMode::FakeMode() : mode_(std::make_unique<Mode>()) {}
FakeMode::~FakeMode() = default;

Tensor FakeMode::to_fake(const Tensor& real) { return mode_->to_fake(real); }
int64_t FakeMode::live_bytes(Device device) const { return mode_->usage(device).live; }
int64_t FakeMode::peak_bytes(Device device) const { return mode_->usage(device).peak; }

}  // namespace revenant
