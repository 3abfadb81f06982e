#include "revenant/runtime/own_weights.h"

#include <map>
#include <mutex>

#include "revenant/base/addressable.h"
#include "revenant/base/text.h"
#include "revenant/graph/program_access.h"
#include "revenant/tensor/eager.h"
#include "revenant/tensor/tensor_access.h"

namespace revenant::runtime {
namespace {

// The weights, then the states' initial values.
std::vector<Tensor*> tensors_of(graph::Graph& graph) {
  std::vector<Tensor*> tensors;
  tensors.reserve(graph.weights.size());
  for (graph::Weight& weight : graph.weights) tensors.push_back(&weight.tensor);
  for (graph::State& state : graph.states) {
    if (state.initial.defined()) tensors.push_back(&state.initial);
  }
  return tensors;
}

// Whether the tensor lies as a copy of it would, in memory that its storage owns.
bool is_as_good_as_a_copy(const Tensor& tensor) {
  constexpr int64_t kAlignment = 64;
  const auto& storage = TensorAccess::body(tensor.storage());
  return storage.device == kCpu && storage.allocator && tensor.is_contiguous() &&
         tensor.storage_offset() * element_size(tensor.dtype()) % kAlignment == 0;
}

// What a graph's tensors make of one storage.
struct Use {
  int64_t handles = 0;
  int64_t bytes = 0;
  bool is_taken_over = false;
};

class LazyCopy final : public Pager {
 public:
  LazyCopy(Tensor weight, std::shared_ptr<plan::WeightPages> pages)
      : weight_(std::move(weight)), pages_(std::move(pages)) {}

  std::byte* page_in(std::byte* /*data*/, int64_t /*begin*/, int64_t /*end*/) override {
    const std::scoped_lock lock(mutex_);
    if (pages_) {
      copy_ = Storage::allocate(addressable_bytes(weight_.nbytes().value()));
      pages_->copy(weight_, data_of(copy_));
      // The copy may outlive the model.
      weight_ = {};
      pages_ = nullptr;
    }
    return data_of(copy_);
  }

 private:
  std::mutex mutex_;
  Tensor weight_;
  std::shared_ptr<plan::WeightPages> pages_;  // Null once the copy is made.
  Storage copy_;
};

}  // namespace

graph::Graph with_own_weights(Program program, int64_t memory_bytes) {
  graph::Graph graph = graph_of(program);
  program = make_program(graph::Graph{});
  const std::vector<Tensor*> tensors = tensors_of(graph);
  std::map<uint64_t, Use> uses;
  for (Tensor* tensor : tensors) {
    // Copies of a handle count as one user of their storage, so ours must be told from a caller's.
    *tensor = tensor_on(tensor->storage(), meta_of(*tensor));
    if (!is_as_good_as_a_copy(*tensor)) continue;
    Use& use = uses[tensor->storage().id()];
    ++use.handles;
    use.bytes += tensor->nbytes().value();
  }
  for (const Tensor* tensor : tensors) {
    const Storage& storage = tensor->storage();
    Use& use = uses[storage.id()];
    // A small view must not keep a large storage alive.
    use.is_taken_over =
        use.handles == TensorAccess::use_count(storage) && use.bytes >= storage.nbytes() * 7 / 8;
  }
  for (Tensor* tensor : tensors) {
    if (uses[tensor->storage().id()].is_taken_over) continue;
    if (tensor->nbytes() > max(tensor->storage().nbytes(), memory_bytes)) {
      fail(ErrorKind::kLimit, "a weight needs ", tensor->nbytes(),
           " bytes, but the memory budget is ", memory_bytes);
    }
    *tensor = copy_to_device(*tensor, kCpu);
  }
  return graph;
}

Program with_lazy_copies(graph::Graph graph, const std::shared_ptr<plan::WeightPages>& pages) {
  for (Tensor* tensor : tensors_of(graph)) {
    Storage storage = Storage::wrap(nullptr, 0);
    auto& body = TensorAccess::body(storage);
    body.nbytes = tensor->nbytes();
    body.pager = std::make_shared<LazyCopy>(*tensor, pages);
    *tensor = tensor_on(std::move(storage), TensorMeta::dense(tensor->dtype(), tensor->sizes()));
  }
  return make_program(std::move(graph));
}

}  // namespace revenant::runtime
