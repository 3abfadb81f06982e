#include "revenant/runtime/step_errors.h"

#include "revenant/base/text.h"

namespace revenant {
namespace runtime {

StepErrors::StepErrors(const graph::Graph& graph) {
  for (const graph::Input& input : graph.inputs) inputs_.push_back("input " + quote(input.name));
  for (const graph::Output& output : graph.outputs)
    outputs_.push_back("output " + quote(output.name));
}

Status StepErrors::fail(Status status, FixedText::Parts parts) noexcept {
  message_ = FixedText(parts);
  return status;
}

Status StepErrors::fail(const Fault& fault) noexcept {
  return fail(fault.kind() == ErrorKind::kArgument ? Status::kBadValue : Status::kFailed,
              {fault.message()});
}

Status StepErrors::fail(const std::exception& thrown) noexcept {
  const auto* error = dynamic_cast<const Error*>(&thrown);
  const bool is_argument = error != nullptr && error->kind() == ErrorKind::kArgument;
  return fail(is_argument ? Status::kBadValue : Status::kFailed, {thrown.what()});
}

Status StepErrors::check_places(Queue& queue, std::span<const InputBuffer> inputs,
                                std::span<const OutputBuffer> outputs,
                                bool may_be_on_device) noexcept {
  if (queue.device() == kCpu) return Status::kOk;
  const auto check = [&](const auto& buffers, const std::vector<std::string>& names) {
    for (size_t i = 0; i < std::min(buffers.size(), names.size()); ++i) {
      const Device device = queue.device_of(buffers[i].data);
      if (device == kCpu || (may_be_on_device && device == queue.device())) continue;
      return fail(Status::kBadBuffers,
                  {names[i], " is on cuda:", device.index, ", but this call takes it on the host",
                   may_be_on_device ? " or on the model's device" : ""});
    }
    return Status::kOk;
  };
  const Status status = check(inputs, inputs_);
  return status != Status::kOk ? status : check(outputs, outputs_);
}

Status StepErrors::wrong_number(const char* kind, size_t wanted, size_t given) noexcept {
  return fail(Status::kBadBuffers,
              {"expected ", wanted, " ", kind, wanted == 1 ? "" : "s", ", but got ", given});
}

Status StepErrors::wrong_input(size_t index, const InputBuffer& given, Elements wanted) noexcept {
  const std::string& name = inputs_[index];
  if (given.dtype != wanted.dtype)
    return fail(Status::kBadBuffers,
                {name, ": expected ", wanted.dtype, ", but got ", given.dtype});
  if (given.data == nullptr && given.count > 0)
    return fail(Status::kBadBuffers, {name, ": its data is null"});
  return fail(Status::kBadSize,
              {name, ": expected ", wanted.count, " elements, but got ", given.count});
}

Status StepErrors::wrong_output(size_t index, const OutputBuffer& given, Elements wanted) noexcept {
  const std::string& name = outputs_[index];
  if (given.dtype != wanted.dtype)
    return fail(Status::kBadBuffers,
                {name, ": expected ", wanted.dtype, ", but got ", given.dtype});
  if (given.count >= wanted.count) return fail(Status::kBadBuffers, {name, ": its data is null"});
  return fail(Status::kBadBuffers,
              {name, ": expected room for ", wanted.count, " elements, but got ", given.count});
}

Status StepErrors::overlapping_outputs(size_t first, size_t second) noexcept {
  return fail(Status::kBadBuffers, {outputs_[first], " and ", outputs_[second], " overlap"});
}

}  // namespace runtime

std::string_view to_string(Status status) {
  switch (status) {
    case Status::kOk:
      return "ok";
    case Status::kNotPrepared:
      return "prepare() has not been called";
    case Status::kBadBuffers:
      return "the number, dtype or capacity of the buffers is wrong, or two outputs overlap";
    case Status::kBadSize:
      return "the inputs' sizes were not prepared for, or a state has grown to its bound";
    case Status::kBadValue:
      return "an input has a value that cannot be used";
    case Status::kBadStream:
      return "a stream is not open, or is listed twice";
    case Status::kFailed:
      break;
  }
  return "the device failed, or memory or a budget ran out";
}

}  // namespace revenant
