// The dispatch mode that records a graph, turning writes into new values. Internal.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "revenant/graph/builder.h"
#include "revenant/nn/module_access.h"
#include "revenant/tensor/dispatch.h"
#include "revenant/tensor/state_match.h"

namespace revenant {

class Tracer : public DispatchMode, public nn::ModuleObserver {
 public:
  // A value that may be written to, with all its views: an input, a weight or an op's result.
  struct Root {
    enum class Kind : uint8_t { kTemporary, kInput, kBuffer, kParameter, kCaptured, kBlockInput };
    Kind kind = Kind::kTemporary;
    std::string name = {};
    ValueId first = kAbsent;
    ValueId value = kAbsent;  // After the writes so far.
    int block = 0;
    Tensor outside = {};  // For what existed before the trace.
    // Roots that eager code shares memory with at some sizes only, and whether one was written to.
    std::vector<Root*> maybe_aliases = {};
    bool is_uncertain = false;

    bool is_written() const { return value != first; }
  };

  // Every fake storage of the trace holds `token`, by which one that outlives it is found.
  Tracer(nn::Module* module, std::shared_ptr<void> token);

  // The innermost tracer of this thread, or null.
  static Tracer* current();
  ~Tracer() override;

  graph::Graph& graph() { return graph_; }
  const std::deque<Root>& roots() const { return roots_; }

  // The program runs on the one device besides the CPU that the trace meets.
  void note_device(Device device);
  // A fake tensor for a new value that no op makes.
  Tensor add_source(Root::Kind kind, const std::string& name, TensorMeta meta, Device device);
  // The root that `tensor` is, or is a view of. One from outside the trace becomes a weight.
  Root& root_of(const Tensor& tensor) { return *track(tensor).root; }
  // For a root from outside the trace.
  graph::Weight& weight_of(const Root& root);
  // What `tensor` holds now.
  ValueId value_of(const Tensor& tensor) { return value_of(track(tensor)); }
  // Throws if what the root holds depends on whether eager code copied.
  static void check_certain(const Root& root);

  // Records what `body` does, given fresh tensors like `inputs`, and gives the block.
  graph::Block trace_block(const Tensors& inputs,
                           const std::function<Tensors(const Tensors&)>& body);
  // Adds a node with blocks. `results` are fresh fake tensors.
  void add_control_node(const Op& op, const Tensors& operands, std::vector<graph::Block> blocks,
                        const Tensors& results);

  // For a caller that has modules of its own: the path of the one that makes the nodes that follow.
  void set_origin(std::string origin) { origin_ = std::move(origin); }
  // Gives a module's output the name to dump it under.
  void on_output(const std::string& name, const Tensor& output) override;

  Tensors run(const Op& op, std::span<const Tensor> operands,
              std::optional<Device> device) override;
  Storage allocate(const Dim& nbytes, Device device) override;
  bool is_tracing() const override { return true; }
  void check_read(const Tensor& tensor, std::string_view attempt) const override;

 private:
  // A tensor that the trace knows: a root itself, or a view made by applying `op` to `parent`.
  struct Tracked {
    Tensor tensor;
    Root* root = nullptr;
    Tracked* parent = nullptr;
    std::optional<Op> op = std::nullopt;
    Tensors lists = {};  // The op's other operands.
    size_t result_index = 0;
    // The view's value as of the root's value `cached_for`, made in block `cached_in`.
    ValueId cached = kAbsent;
    ValueId cached_for = kAbsent;
    int cached_in = 0;
  };

  Tracked& track(const Tensor& tensor);
  Tracked& add_root(const Tensor& tensor, Root root);
  Tracked& add_outside(const Tensor& tensor, Root::Kind kind, const std::string& name);
  bool is_open(int block) const;
  ValueId value_of(Tracked& tracked);
  ValueId add_sizes(const Shape& sizes);
  ValueIds operand_values(std::span<const Tensor> operands);
  ValueId emit(const Op& op, ValueIds operands, const Tensor& like);
  ValueIds emit(const Op& op, ValueIds operands, const Metas& results,
                std::vector<graph::Block> blocks = {});
  void write(const Tensor& destination, const Tensor& source);
  void check_writable(const Root& root) const;
  ValueId written_parent(Tracked& view, ValueId value);

  Tracer* outer_tracer_;
  std::shared_ptr<void> token_;
  uint64_t first_storage_id_ = Storage::fake(0).id();
  std::vector<nn::Slot> slots_;
  graph::Builder builder_;
  graph::Graph& graph_ = builder_.graph();
  std::deque<Root> roots_;
  std::deque<Tracked> tracked_;
  std::map<const void*, Tracked*> by_handle_;
  std::map<SamenessKey, Tracked*> outside_by_sameness_;
  std::set<uint64_t> unreadable_storages_;
  std::vector<int> open_blocks_ = {0};  // Their serial numbers, outermost first.
  std::optional<std::string> origin_;
  ValueId last_labelled_ = kAbsent;
  int block_count_ = 0;
  int unnamed_fake_count_ = 0;
};

}  // namespace revenant
