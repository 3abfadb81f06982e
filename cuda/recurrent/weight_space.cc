#include "revenant/cuda/recurrent/weight_space.h"

#include "revenant/base/text.h"
#include "revenant/cuda/launch.h"

namespace revenant::cuda {
namespace {

using ops::Recurrent;

constexpr int kProjectionId = 8;

int gates_of(cudnnRNNMode_t mode) {
  if (mode == CUDNN_LSTM) return 4;
  return mode == CUDNN_GRU ? 3 : 1;
}

// Throws unless cuDNN described a block of the size that the parameter has.
void check_block(cudnnTensorDescriptor_t block, int64_t elements) {
  constexpr int kMostAxes = 8;
  std::array<int, kMostAxes> sizes{};
  std::array<int, kMostAxes> strides{};
  cudnnDataType_t type = CUDNN_DATA_FLOAT;
  int rank = 0;
  dnn_api().cudnnGetTensorNdDescriptor(block, kMostAxes, &type, &rank, sizes.data(),
                                       strides.data());
  const Ints found(sizes.begin(), sizes.begin() + rank);
  if (rank == 0 || count_of(found) != elements) {
    fail(ErrorKind::kDevice, "cudnnGetRNNWeightParams gave the sizes ", found, " for ", elements,
         " weights");
  }
}

}  // namespace

int64_t block_of_gate(const Recurrent& op, int64_t gate) {
  constexpr std::array<int64_t, 4> kOnnxLstm = {0, 2, 3, 1};
  constexpr std::array<int64_t, 3> kOnnxGru = {1, 0, 2};
  if (op.gate_order == Recurrent::GateOrder::kPyTorch || op.cell == Recurrent::Cell::kRnn)
    return gate;
  return op.cell == Recurrent::Cell::kLstm ? kOnnxLstm[gate] : kOnnxGru[gate];
}

WeightSpace::WeightSpace(Context& context, const RnnConfig& config, cudnnRNNDescriptor_t rnn) {
  const DnnApi& api = dnn_api();
  api.cudnnGetRNNWeightSpaceSize(context.dnn(), rnn, &nbytes_);
  // cuDNN answers with addresses, so it needs a space to point into.
  const Buffer space = context.buffer(nbytes_);
  const auto matrix = blank_tensor_descriptor();
  const auto bias = blank_tensor_descriptor();
  const int gates = gates_of(config.mode);
  for (int pass = 0; pass < config.layers * config.directions; ++pass) {
    void* matrix_address = nullptr;
    void* bias_address = nullptr;
    const auto ask = [&](int id) {
      api.cudnnGetRNNWeightParams(context.dnn(), rnn, pass, nbytes_, space.get(), id, matrix.get(),
                                  &matrix_address, bias.get(), &bias_address);
    };
    const auto add = [&](Recurrent::WeightSlot slot, int gate, cudnnTensorDescriptor_t block,
                         void* address, int64_t elements) {
      check_block(block, elements);
      const int64_t offset = (static_cast<std::byte*>(address) - space.get()) /
                             static_cast<int64_t>(element_size(config.dtype));
      blocks_.push_back(
          {Recurrent::weight_index(pass, slot) - Recurrent::kFirstWeight, gate, offset, elements});
    };
    const int64_t features =
        pass < config.directions ? config.features : config.out * config.directions;
    for (int id = 0; id < 2 * gates; ++id) {
      const bool is_input = id < gates;
      ask(id);
      add(is_input ? Recurrent::kWeightIh : Recurrent::kWeightHh, id % gates, matrix.get(),
          matrix_address, config.hidden * (is_input ? features : config.out));
      if (!config.has_bias) continue;
      add(is_input ? Recurrent::kBiasIh : Recurrent::kBiasHh, id % gates, bias.get(), bias_address,
          config.hidden);
    }
    if (config.out == config.hidden) continue;
    ask(kProjectionId);
    add(Recurrent::kWeightHr, 0, matrix.get(), matrix_address, config.out * config.hidden);
  }
}

int64_t WeightSpace::source_offset(const Recurrent& op, const Block& block) {
  return block_of_gate(op, block.gate) * block.elements;
}

std::optional<Ints> WeightSpace::offsets(const Recurrent& op, Views weights) const {
  std::map<size_t, int64_t> starts;
  std::map<size_t, int64_t> elements;
  for (const Block& block : blocks_) {
    const int64_t start = block.offset - source_offset(op, block);
    if (starts.try_emplace(block.weight, start).first->second != start) return std::nullopt;
    elements[block.weight] += block.elements;
  }
  Ints found;
  for (const auto& [weight, start] : starts) {
    if (!weights[weight].present || weights[weight].numel() != elements[weight])
      return std::nullopt;
    found.push_back(start);
  }
  if (std::ssize(found) != std::ranges::count_if(weights, &View::present)) return std::nullopt;
  return found;
}

bool WeightSpace::holds(const Recurrent& op, Views weights) const {
  return weights[0].storage_id != 0 && std::ranges::all_of(blocks_, [&](const Block& block) {
           const View& weight = weights[block.weight];
           return weight.present && weight.storage_id == weights[0].storage_id &&
                  weight.offset + source_offset(op, block) == block.offset;
         });
}

void WeightSpace::pack(Context& context, const Recurrent& op, Views weights, void* space) const {
  context.zero(space, nbytes_);
  for (const Block& block : blocks_) {
    const View& weight = weights[block.weight];
    if (!weight.present) continue;
    context.copy(advance(space, block.offset, weight.dtype),
                 advance(weight.data, source_offset(op, block), weight.dtype),
                 bytes_of(block.elements, weight.dtype));
  }
}

}  // namespace revenant::cuda
