#include "revenant/runtime/pool_states.h"

#include "revenant/base/text.h"
#include "revenant/graph/interface.h"
#include "revenant/runtime/calling.h"
#include "revenant/runtime/finite.h"
#include "revenant/tensor/accessors.h"
#include "revenant/tensor/functions/creation.h"
#include "revenant/tensor/registry.h"

namespace revenant::runtime {

PoolStates::PoolStates(const graph::Graph& graph, std::span<const BatchLayout> layouts,
                       Queue& queue, size_t most_listed)
    : graph_(graph),
      layouts_(layouts),
      queue_(queue),
      backend_(backend_for(graph.device)),
      listed_(most_listed) {
  // cuDNN may read a state where it lies, and wants 16 bytes.
  const size_t alignment = graph.device == kCpu ? sizeof(int64_t) : 16;
  for (size_t i = 0; i < layouts.size(); ++i) {
    offsets_.push_back((initial_.size() + alignment - 1) / alignment * alignment);
    initial_.resize(offsets_[i] + layouts[i].bytes());
    if (graph.states[i].initial.defined()) view(initial_, i).copy_(graph.states[i].initial);
  }
  if (graph.device != kCpu)
    listed_on_device_ = Storage::allocate(most_listed * sizeof(std::byte*), graph.device);
}

Tensor PoolStates::view(std::vector<std::byte>& memory, size_t state) const {
  const TensorMeta& single = layouts_[state].single();
  return from_blob(memory.data() + offsets_[state], single.sizes, single.dtype);
}

void PoolStates::Release::operator()(std::byte* data) const noexcept {
  if (owner->is_on_heap())
    ::operator delete(data);
  else
    owner->backend_->deallocate(data, owner->initial_.size(), owner->graph_.device);
}

PoolStates::Memory PoolStates::open() const {
  void* const data = is_on_heap() ? ::operator new(initial_.size())
                                  : backend_->allocate(initial_.size(), graph_.device);
  Memory stream(static_cast<std::byte*>(data), {this});
  reset(stream);
  return stream;
}

void PoolStates::reset(const Memory& stream) const {
  if (!initial_.empty())
    backend_->upload(stream.get(), initial_.data(), initial_.size(), graph_.device);
}

bool PoolStates::is_finite(const Memory& stream) const {
  for (size_t i = 0; i < layouts_.size(); ++i) {
    if (!all_finite_on(*backend_, graph_.device, place(stream, i), layouts_[i].elements(),
                       layouts_[i].single().dtype))
      return false;
  }
  return true;
}

std::vector<std::byte> PoolStates::on_host(const Memory& stream) const {
  std::vector<std::byte> bytes(initial_.size());
  if (!bytes.empty()) backend_->download(bytes.data(), stream.get(), bytes.size(), graph_.device);
  return bytes;
}

NamedTensors PoolStates::named(const Memory& stream) const {
  std::vector<std::byte> bytes = on_host(stream);
  Tensors views;
  for (size_t i = 0; i < layouts_.size(); ++i) views.push_back(view(bytes, i).to(graph_.device));
  return copy_states(graph_, views);
}

void PoolStates::set_named(const Memory& stream, const NamedTensors& states) const {
  std::vector<std::byte> bytes = on_host(stream);
  for (const auto& [name, tensor] : states) {
    const size_t index = graph::index_of(graph_.states, "state", name);
    const TensorMeta& single = layouts_[index].single();
    if (tensor.dtype() != single.dtype || !same_shape(tensor.sizes(), single.sizes))
      refuse("state ", quote(name), ": expected ", single, ", but got ", meta_of(tensor));
    view(bytes, index).copy_(tensor);
  }
  if (!bytes.empty()) backend_->upload(stream.get(), bytes.data(), bytes.size(), graph_.device);
}

void PoolStates::move(size_t rows, std::span<void* const> batches, bool is_to_batch) {
  std::byte* const* list = listed_on_device_.defined()
                               ? reinterpret_cast<std::byte**>(data_of(listed_on_device_))
                               : listed_.data();
  for (size_t i = 0; i < layouts_.size(); ++i) {
    queue_.move_rows({batches[i], list, rows, offsets_[i], layouts_[i].runs(),
                      layouts_[i].run_bytes(), is_to_batch});
  }
}

void PoolStates::gather(size_t rows, std::span<void* const> batches) {
  if (listed_on_device_.defined())
    queue_.upload(data_of(listed_on_device_), static_cast<const void*>(listed_.data()),
                  rows * sizeof(std::byte*));
  move(rows, batches, true);
}

void PoolStates::scatter(size_t rows, std::span<void* const> batches) {
  move(rows, batches, false);
  queue_.wait();
}

}  // namespace revenant::runtime
