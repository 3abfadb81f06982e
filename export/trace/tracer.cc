#include "revenant/export/trace/tracer.h"

#include <algorithm>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "revenant/base/text.h"
#include "revenant/tensor/literal.h"
#include "revenant/tensor/ops/movement.h"
#include "revenant/tensor/ops/sizes.h"
#include "revenant/tensor/ops/views.h"
#include "revenant/tensor/state_match.h"
#include "revenant/tensor/tensor_access.h"

namespace revenant {
namespace {

using Kind = Tracer::Root::Kind;

thread_local Tracer* innermost_tracer = nullptr;

const TensorMeta& meta(const Tensor& tensor) { return meta_of(tensor); }

void mark_uncertain(Tracer::Root& root, const Tracer::Root& written) {
  if (root.is_uncertain || &root == &written) return;
  root.is_uncertain = true;
  for (Tracer::Root* other : root.maybe_aliases) mark_uncertain(*other, written);
}

}  // namespace

Tracer::Tracer(nn::Module* module, std::shared_ptr<void> token)
    : ModuleObserver(module), outer_tracer_(innermost_tracer), token_(std::move(token)) {
  if (module != nullptr) slots_ = nn::ModuleAccess::slots(*module);
  for (const nn::Slot& slot : slots_) {
    if (!slot.tensor->defined()) continue;
    unreadable_storages_.insert(slot.tensor->storage().id());
    const Root& root =
        *add_outside(*slot.tensor,
                     slot.kind == nn::SlotKind::kParameter ? Kind::kParameter : Kind::kBuffer,
                     slot.path)
             .root;
    graph::Weight& weight = weight_of(root);
    weight.kind = graph::Weight::Kind::kParameter;
    weight.names.push_back(slot.path);
    // No file will bring a buffer that is not persistent.
    if (slot.kind == nn::SlotKind::kTransientBuffer && weight.tensor.is_fake()) {
      const RealMode real;
      if (const Tensor values = literal_values(weight.tensor); values.defined())
        weight.tensor = values.clone();
    }
  }
  innermost_tracer = this;
}

Tracer::~Tracer() { innermost_tracer = outer_tracer_; }

Tracer* Tracer::current() { return revenant::is_tracing() ? innermost_tracer : nullptr; }

graph::Weight& Tracer::weight_of(const Root& root) {
  // Each weight is added together with its value, so they are in order.
  return *std::ranges::lower_bound(graph_.weights, root.first, {}, &graph::Weight::value);
}

void Tracer::note_device(Device device) {
  if (device == kCpu || device == kMeta) return;
  if (graph_.device != kCpu && graph_.device != device) {
    fail(ErrorKind::kUnsupported, "trace: a program runs on one device, but this uses ",
         graph_.device, " and ", device);
  }
  graph_.device = device;
}

Storage Tracer::allocate(const Dim& nbytes, Device device) {
  return Storage::fake(nbytes, device, token_);
}

void Tracer::check_read(const Tensor& tensor, std::string_view attempt) const {
  if (TensorAccess::body(tensor.storage()).is_literal &&
      !unreadable_storages_.contains(tensor.storage().id()))
    return;
  fail(ErrorKind::kFake, attempt, ": while tracing, ", meta(tensor),
       " is a fake stand-in, because a value that was read would be frozen into the graph. Keep it "
       "as a "
       "tensor, and decide with where(), cond() or while_loop().");
}

Tracer::Tracked& Tracer::add_root(const Tensor& tensor, Root root) {
  root.value = root.first;
  if (!root.outside.defined()) root.block = open_blocks_.back();
  Tracked& tracked = tracked_.emplace_back(tensor, &roots_.emplace_back(std::move(root)));
  by_handle_[handle_of(tensor)] = &tracked;
  return tracked;
}

Tensor Tracer::add_source(Kind kind, const std::string& name, TensorMeta sizes, Device device) {
  const ValueId value = builder_.declare({sizes.dtype, sizes.sizes});
  Tensor tensor = allocate_tensor(std::move(sizes), device);
  add_root(tensor, {.kind = kind, .name = name, .first = value});
  return tensor;
}

Tracer::Tracked& Tracer::add_outside(const Tensor& tensor, Kind kind, const std::string& name) {
  if (meta(tensor).is_symbolic() || TensorAccess::body(tensor.storage()).owner == token_) {
    fail(ErrorKind::kUnsupported, "a trace cannot tell where ", meta(tensor),
         " comes from. Make views with slice(), reshape() and the like.");
  }
  Tracked*& known = outside_by_sameness_[sameness_key(tensor)];
  if (known != nullptr) return *known;
  // A handle of the program's own, which flattening the module later does not move.
  Tensor kept = tensor_on(tensor.storage(), meta(tensor));
  std::vector<std::string> names;
  if (kind == Kind::kCaptured && tensor.is_fake()) {
    const RealMode real;
    const Tensor values = literal_values(tensor);
    if (values.defined()) kept = values.clone();
    if (!values.defined()) names.push_back(text("captured", unnamed_fake_count_++));
  }
  const ValueId value = builder_.weight(kept, graph::Weight::Kind::kConstant, std::move(names));
  known = &add_root(tensor, {.kind = kind, .name = name, .first = value, .outside = tensor});
  // A literal in the traced code is made anew by each call.
  if (tensor.storage().id() > first_storage_id_) {
    known->root->kind = Kind::kTemporary;
    known->root->block = open_blocks_.back();
  }
  return *known;
}

Tracer::Tracked& Tracer::track(const Tensor& tensor) {
  const auto found = by_handle_.find(handle_of(tensor));
  return found != by_handle_.end() ? *found->second : add_outside(tensor, Kind::kCaptured, "");
}

bool Tracer::is_open(int block) const {
  return std::ranges::find(open_blocks_, block) != open_blocks_.end();
}

void Tracer::check_certain(const Root& root) {
  if (!root.is_uncertain) return;
  fail(ErrorKind::kUnsupported,
       "a tensor is used after a write to a reshape(), flatten() or contiguous() that shares its "
       "memory at "
       "some sizes and not at others. Call clone() before writing.");
}

ValueId Tracer::value_of(Tracked& tracked) {
  Root& root = *tracked.root;
  if (!is_open(root.block)) {
    fail(ErrorKind::kUnsupported, meta(tracked.tensor),
         " was made inside cond(), scan() or while_loop(), and can leave it only as a result");
  }
  check_certain(root);
  if (tracked.parent == nullptr) return root.value;
  if (tracked.cached_for != root.value || !is_open(tracked.cached_in)) {
    Tensors operands = {tracked.parent->tensor};
    operands.insert(operands.end(), tracked.lists.begin(), tracked.lists.end());
    const Op& op = tracked.op.value();
    tracked.cached = emit(op, operand_values(operands),
                          infer_call(op, operands, {}).results)[tracked.result_index];
    tracked.cached_for = root.value;
    tracked.cached_in = open_blocks_.back();
  }
  return tracked.cached;
}

ValueId Tracer::add_sizes(const Shape& sizes) {
  return emit(ops::Sizes{sizes}, {}, Metas{TensorMeta::dense(kInt64, {sizes.size()})})[0];
}

ValueIds Tracer::operand_values(std::span<const Tensor> operands) {
  ValueIds ids;
  for (const Tensor& operand : operands) {
    if (!operand.defined()) {
      ids.push_back(kAbsent);
    } else {
      ids.push_back(is_list_operand(operand) ? add_sizes(meta(operand).values.value())
                                             : value_of(operand));
    }
  }
  return ids;
}

ValueIds Tracer::emit(const Op& op, ValueIds operands, const Metas& results,
                      std::vector<graph::Block> blocks) {
  std::vector<graph::Value> values;
  for (const TensorMeta& result : results) values.push_back({result.dtype, result.sizes});
  builder_.set_origin(origin_ ? *origin_ : current_path());
  return builder_.add_node(op, std::move(operands), std::move(values), std::move(blocks));
}

ValueId Tracer::emit(const Op& op, ValueIds operands, const Tensor& like) {
  return emit(op, std::move(operands), Metas{meta(like)})[0];
}

Tensors Tracer::run(const Op& op, std::span<const Tensor> operands, std::optional<Device> device) {
  InferredCall inferred = infer_call(op, operands, device);
  note_device(inferred.device);
  if (op.as<ops::Assign>() != nullptr) {
    write(operands[0], operands[1]);
    return {operands[0]};
  }
  const ValueIds ids = emit(op, operand_values(operands), inferred.results);
  const bool is_view = inferred.results[0].is_view;
  Tensors results = fake_results(op, operands, std::move(inferred), this);
  for (size_t i = 0; i < results.size(); ++i) {
    if (is_view) {
      Tracked& parent = track(operands[0]);
      by_handle_[handle_of(results[i])] = &tracked_.emplace_back(
          results[i], parent.root, &parent, op, Tensors(operands.begin() + 1, operands.end()), i,
          ids[i], parent.root->value, open_blocks_.back());
      continue;
    }
    Root& root = *add_root(results[i], {.first = ids[i]}).root;
    if (op.signature().is_view && meta(operands[0]).is_symbolic()) {
      root.maybe_aliases.push_back(&root_of(operands[0]));
      root_of(operands[0]).maybe_aliases.push_back(&root);
    }
  }
  return results;
}

void Tracer::check_writable(const Root& root) const {
  const auto refuse_write = [](const auto&... reason) {
    fail(ErrorKind::kUnsupported, "copy_: ", reason...);
  };
  if (root.kind == Kind::kParameter)
    refuse_write("forward() writes to the parameter ", quote(root.name),
                 ". Make it a buffer, which becomes state.");
  if (root.kind == Kind::kCaptured)
    refuse_write(
        "the traced code writes to a tensor from outside. Make it an input, or a buffer of the "
        "module.");
  if (root.kind == Kind::kBlockInput || root.block != open_blocks_.back()) {
    refuse_write(
        "the body of cond(), scan() or while_loop() writes to a tensor that it did not make. Write "
        "to a clone(), and give that as a result.");
  }
}

void Tracer::write(const Tensor& destination, const Tensor& source) {
  Tracked* target = &track(destination);
  Root& root = *target->root;
  check_writable(root);
  check_certain(root);
  ValueId value = value_of(source);
  if (!same_shape(source.sizes(), destination.sizes()))
    value = emit(ops::Expand{}, {value, add_sizes(destination.sizes())}, destination);
  for (; target->parent != nullptr; target = target->parent) value = written_parent(*target, value);
  root.value = value;
  unreadable_storages_.insert(destination.storage().id());
  for (Root* other : root.maybe_aliases) mark_uncertain(*other, root);
}

// What the view's parent holds once the view holds `value`.
ValueId Tracer::written_parent(Tracked& view, ValueId value) {
  const Op& op = view.op.value();
  const Tensor& parent = view.parent->tensor;
  if (const auto* permute = op.as<ops::Permute>()) {
    Ints inverse(permute->order.size());
    for (size_t i = 0; i < inverse.size(); ++i)
      inverse[wrap_axis(permute->order[i], parent.dim())] = static_cast<int64_t>(i);
    return emit(ops::Permute{inverse}, {value}, parent);
  }
  if (op.as<ops::Slice>() != nullptr) {
    ValueIds operands = operand_values(view.lists);
    operands.insert(operands.begin(), {value_of(*view.parent), value});
    return emit(ops::SliceScatter{}, std::move(operands), parent);
  }
  if (const auto* split = op.as<ops::Split>()) {
    const Shape& lengths = meta(view.lists[0]).values.value();
    Dim start = 0;
    for (size_t i = 0; i < view.result_index; ++i) start += lengths[i];
    return emit(ops::SliceScatter{},
                {value_of(*view.parent), value, add_sizes({start}),
                 add_sizes({start + lengths[view.result_index]}), add_sizes({split->axis})},
                parent);
  }
  if (op.as<ops::Unfold>() != nullptr ||
      (op.as<ops::Expand>() != nullptr && !parent.numel().same_as(view.tensor.numel()))) {
    fail(ErrorKind::kUnsupported, "copy_: a trace cannot write through ", op.label(),
         "(). Write to a clone() instead.");
  }
  return emit(ops::Reshape{}, {value, add_sizes(parent.sizes())}, parent);
}

graph::Block Tracer::trace_block(const Tensors& inputs,
                                 const std::function<Tensors(const Tensors&)>& body) {
  Tensors before;
  for (const nn::Slot& slot : slots_) before.push_back(*slot.tensor);
  open_blocks_.push_back(++block_count_);
  const absl::Cleanup close = [&] { open_blocks_.pop_back(); };
  graph::Block block = builder_.block([&](graph::Block& open) {
    Tensors arguments;
    for (const Tensor& input : inputs) {
      arguments.push_back(add_source(
          Kind::kBlockInput, "", TensorMeta::dense(input.dtype(), input.sizes()), input.device()));
      open.inputs.push_back(value_of(arguments.back()));
    }
    open.outputs = operand_values(body(arguments));
  });
  for (size_t i = 0; i < slots_.size(); ++i) {
    if (handle_of(before[i]) == handle_of(*slots_[i].tensor)) continue;
    fail(ErrorKind::kUnsupported, "the body of cond(), scan() or while_loop() replaces ",
         quote(slots_[i].path), ". Give the new value as a result, and assign it outside.");
  }
  return block;
}

void Tracer::add_control_node(const Op& op, const Tensors& operands,
                              std::vector<graph::Block> blocks, const Tensors& results) {
  Metas metas;
  for (const Tensor& result : results) metas.push_back(meta(result));
  const ValueIds ids = emit(op, operand_values(operands), metas, std::move(blocks));
  for (size_t i = 0; i < ids.size(); ++i) add_root(results[i], {.first = ids[i]});
}

void Tracer::on_output(const std::string& name, const Tensor& output) {
  ValueId value = value_of(output);
  // A module may give its input, or another module's output, which needs a value of its own to
  // name.
  if (value <= last_labelled_ || track(output).root->kind != Kind::kTemporary ||
      track(output).root->outside.defined()) {
    value = emit(ops::Identity{}, {value}, output);
  }
  last_labelled_ = value;
  graph_.value(value).label = name;
}

}  // namespace revenant
