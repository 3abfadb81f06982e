#include "revenant/cli/sound_ports.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <limits>
#include <vector>

#include "revenant/base/text.h"
#include "revenant/cli/terminal.h"
#include "revenant/tensor/functions.h"
#include "revenant/tensor/symbolic/expression.h"

namespace revenant::cli {
namespace {

constexpr const char* kRateKey = "sample_rate";
// More than those of 7.1 surround are taken for features, unless the input had as many.
constexpr int64_t kMostChannels = 8;

bool is_sample_rate(double hertz) {
  return hertz >= 1 && hertz <= std::numeric_limits<int>::max() && hertz == std::floor(hertz);
}

std::optional<int> stated_rate(const Program& program) {
  const auto found = program.metadata().find(kRateKey);
  if (found == program.metadata().end()) return std::nullopt;
  char* end = nullptr;
  const double hertz = std::strtod(found->second.c_str(), &end);
  if (*end != '\0' || !is_sample_rate(hertz)) {
    refuse("the model's ", kRateKey, " is ", quote(found->second),
           ", which is not a whole number of hertz. Set it with `revenant convert --metadata ",
           kRateKey, "=48000`.");
  }
  return static_cast<int>(hertz);
}

void check_rate(const Sound& sound, const Program& program) {
  const std::optional<int> stated = stated_rate(program);
  if (!stated) {
    note(text("the model's metadata has no ", kRateKey, ", so ", sound.sample_rate,
              " Hz is taken to be right"));
  } else if (*stated != sound.sample_rate) {
    refuse("its sample rate is ", sound.sample_rate, " Hz, but the model is for ", *stated,
           " Hz. Resample it first.");
  }
}

// Whether the size is open, and not just the batch.
bool may_be_time(const Dim& size) {
  if (!size.is_symbolic()) return false;
  const std::string name = to_string(size);
  return name.find("batch") == std::string::npos && name.find("Batch") == std::string::npos;
}

// For a model that does not stream: the last axis that may be time, or else the longest.
int64_t guess_time_axis(const Shape& sizes) {
  const auto claim = [](const Dim& size) {
    if (may_be_time(size)) return std::numeric_limits<int64_t>::max();
    return size.is_symbolic() ? int64_t{1} : size.value();
  };
  int64_t best = 0;
  for (int64_t axis = 1; axis < std::ssize(sizes); ++axis) {
    if (claim(sizes[axis]) >= claim(sizes[best])) best = axis;
  }
  return best;
}

// The axes besides time that have a fixed size other than 1.
std::vector<int64_t> wide_axes(const Shape& sizes, int64_t time_axis) {
  std::vector<int64_t> axes;
  for (int64_t axis = 0; axis < std::ssize(sizes); ++axis) {
    if (axis != time_axis && !sizes[axis].is_symbolic() && sizes[axis].value() != 1)
      axes.push_back(axis);
  }
  return axes;
}

// Where an input takes the channels: on its one wide axis, or else on its last open one.
std::optional<int64_t> find_channel_axis(const TensorInfo& input, const Shape& sizes,
                                         int64_t time_axis, int64_t channels) {
  const std::vector<int64_t> wide = wide_axes(sizes, time_axis);
  if (wide.size() == 1 && sizes[wide[0]].value() == channels) return wide[0];
  if (wide.empty()) {
    if (channels == 1) return std::nullopt;
    for (int64_t axis = std::ssize(sizes) - 1; axis >= 0; --axis) {
      if (axis != time_axis && sizes[axis].is_symbolic()) return axis;
    }
  }
  Dim taken = 1;
  for (const int64_t axis : wide) taken = taken * sizes[axis];
  refuse("it has ", count_of(channels, "channel"), ", but input ", quote(input.name), " is ",
         printable(text(sizes)), ", which takes ", count_of(taken.value(), "value"), " a frame",
         wide.empty() ? ". Mix it down, or run each channel alone." : "");
}

// The frames that a size gains as its symbols grow, by a count that the usual hops divide.
double growth_of(const Dim& size) {
  constexpr int64_t kLength = int64_t{4096} * 9 * 25 * 49;
  const auto at_length = [&](int64_t length) {
    return symbolic::substitute(size, [&](const symbolic::Symbol&) { return Dim(length); }).value();
  };
  return static_cast<double>(at_length(2 * kLength) - at_length(kLength));
}

// The rate of an output that follows from a sound. Where sizes do not tell, it is the sound's.
double rate_after(const SoundInput& source, const Program& program, size_t output,
                  const std::optional<StreamingInfo>& streaming) {
  const double rate = source.sample_rate;
  if (streaming) {
    return rate * static_cast<double>(streaming->frames_per_hop[output]) /
           static_cast<double>(streaming->hop);
  }
  const std::optional<Shape> in = program.inputs()[source.input].sizes;
  const std::optional<Shape> out = program.outputs()[output].sizes;
  if (!in || !out) return rate;
  const double taken = growth_of((*in)[source.time_axis]);
  const double given = growth_of((*out)[guess_time_axis(*out)]);
  return taken > 0 && given > 0 ? rate * given / taken : rate;
}

size_t find_signal(const std::vector<TensorInfo>& outputs,
                   const std::optional<StreamingInfo>& streaming) {
  const auto has_time = [&](size_t i) {
    if (streaming) return streaming->output_axes[i].has_value();
    const std::optional<Shape>& sizes = outputs[i].sizes;
    return !sizes || (outputs.size() == 1 && !sizes->empty()) ||
           std::ranges::any_of(*sizes, may_be_time);
  };
  std::vector<std::string> names;
  size_t found = 0;
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!is_floating_point(outputs[i].dtype) || !has_time(i)) continue;
    names.push_back(outputs[i].name);
    found = i;
  }
  if (names.size() != 1) {
    refuse("a WAV file holds one signal, but the model gives ",
           names.empty() ? "none" : quote_all(names), ". Write a .safetensors or .npz file.");
  }
  return found;
}

}  // namespace

SoundInput sound_as_input(const Sound& sound, const Program& program, size_t input,
                          const std::optional<StreamingInfo>& streaming) {
  const TensorInfo info = program.inputs()[input];
  const std::optional<int64_t> streamed = streaming ? streaming->input_axes[input] : std::nullopt;
  if (!info.sizes)
    refuse("the shape of input ", quote(info.name),
           " is unknown. Fix it with `revenant convert --shape`.");
  const Shape& declared = *info.sizes;
  if (!is_floating_point(info.dtype) || declared.empty() || (streaming && !streamed)) {
    refuse("input ", quote(info.name), " is ", info.dtype, printable(text(declared)),
           ", which is not a signal of floats");
  }
  const int64_t time_axis = streamed.value_or(guess_time_axis(declared));
  const int64_t channels = sound.samples.size(1).value();
  const std::optional<int64_t> channel_axis =
      find_channel_axis(info, declared, time_axis, channels);
  check_rate(sound, program);

  Shape sizes(declared.size(), Dim(1));
  sizes[time_axis] = sound.samples.size(0);
  if (channel_axis) sizes[*channel_axis] = channels;
  const bool is_planar = channel_axis && *channel_axis < time_axis;
  const Tensor ordered = is_planar ? transpose(sound.samples, 0, 1) : sound.samples;
  return {input, time_axis, channels, sound.sample_rate,
          reshape(ordered.contiguous(), sizes).to(info.dtype)};
}

SoundOutput::SoundOutput(const Program& program, const std::optional<StreamingInfo>& streaming,
                         const std::optional<SoundInput>& source)
    : most_channels_(std::max(kMostChannels, source ? source->channels : 0)) {
  const size_t output = find_signal(program.outputs(), streaming);
  const TensorInfo info = program.outputs()[output];
  name_ = info.name;
  if (streaming) time_axis_ = streaming->output_axes[output];
  if (info.sizes) count_channels(*info.sizes, time_axis_.value_or(guess_time_axis(*info.sizes)));

  if (source) {
    const double hertz = rate_after(*source, program, output, streaming);
    if (!is_sample_rate(hertz)) {
      refuse("output ", quote(name_), " has ", rounded(hertz, 8),
             " frames a second, which is no sample rate. Write a .safetensors or .npz file.");
    }
    sample_rate_ = static_cast<int>(hertz);
  } else if (const std::optional<int> stated = stated_rate(program)) {
    sample_rate_ = *stated;
  } else {
    refuse("a WAV file needs a sample rate, and the model's metadata has none. Set it with ",
           "`revenant convert --metadata ", kRateKey, "=48000`.");
  }
}

int64_t SoundOutput::count_channels(const Shape& sizes, int64_t time_axis) const {
  const std::vector<int64_t> wide = wide_axes(sizes, time_axis);
  const int64_t channels = wide.empty() ? 1 : sizes[wide[0]].value();
  if (sizes.empty() || wide.size() > 1 || channels < 1 || channels > most_channels_) {
    refuse("output ", quote(name_), " is ", printable(text(sizes)),
           ", which is not a sound of 1 to ", most_channels_,
           " channels. Write a .safetensors or .npz file.");
  }
  return channels;
}

Sound SoundOutput::take(const NamedTensors& outputs) const {
  const Tensor values = at(outputs, name_).to(kCpu).to(kFloat32);
  const int64_t time_axis = time_axis_.value_or(guess_time_axis(values.sizes()));
  const int64_t channels = count_channels(values.sizes(), time_axis);
  std::vector<std::string> others;
  for (const auto& [name, tensor] : outputs) {
    if (name != name_) others.push_back(name);
  }
  if (!others.empty()) note(text("left out ", quote_all(others), ": a WAV file holds one signal"));
  return {reshape(movedim(values, time_axis, 0), {values.size(time_axis), channels}), sample_rate_};
}

}  // namespace revenant::cli
