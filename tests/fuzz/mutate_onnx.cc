#include "onnx/onnx_pb.h"

#include <cstring>
#include <limits>
#include <vector>

#include "revenant/export/onnx/import/operators.h"
#include "revenant/tests/fuzz/mutations.h"

namespace revenant::fuzz {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

// One value in a model. Its index is -1 unless the field is repeated.
struct Place {
  Message* message;
  const FieldDescriptor* field;
  int index;

  const google::protobuf::Reflection& access() const { return *message->GetReflection(); }
  Message* child() const {
    return index < 0 ? access().MutableMessage(message, field)
                     : access().MutableRepeatedMessage(message, field, index);
  }
  std::string text() const {
    return index < 0 ? access().GetString(*message, field)
                     : access().GetRepeatedString(*message, field, index);
  }
  template <typename Single, typename Repeated, typename Value>
  void set(Single single, Repeated repeated, const Value& value) const {
    if (index < 0) return (access().*single)(message, field, value);
    (access().*repeated)(message, field, index, value);
  }
};

void collect(Message& message, std::vector<Place>& places) {
  constexpr int kMostOfANumberList = 8;
  std::vector<const FieldDescriptor*> fields;
  message.GetReflection()->ListFields(message, &fields);
  for (const FieldDescriptor* field : fields) {
    const bool is_message = field->cpp_type() == FieldDescriptor::CPPTYPE_MESSAGE;
    int count = field->is_repeated() ? message.GetReflection()->FieldSize(message, field) : 1;
    if (!is_message) count = std::min(count, kMostOfANumberList);
    for (int i = 0; i < count; ++i) {
      places.push_back({&message, field, field->is_repeated() ? i : -1});
      if (is_message) collect(*places.back().child(), places);
    }
  }
}

// Another value of the same kind, which may be the same one.
Place sibling(const Place& place, const std::vector<Place>& places, std::mt19937& random) {
  const auto is_link = [](const FieldDescriptor* field) {
    return field->name() == "input" || field->name() == "output";
  };
  std::vector<Place> alike;
  for (const Place& other : places) {
    if (other.field->type() == place.field->type() &&
        (other.field == place.field ||
         (is_link(place.field) && is_link(other.field) &&
          other.field->containing_type() == place.field->containing_type())))
      alike.push_back(other);
  }
  return any_of(alike, random);
}

std::string new_text(const Place& place, const std::vector<Place>& places, std::mt19937& random) {
  if (place.field->name() == "op_type")
    return std::string(any_of(onnx::all_operators(), random).name);
  std::string bytes = place.text();
  if (place.field->name() != "raw_data" || bytes.size() < sizeof(int64_t))
    return random() % 8 == 0 ? "" : sibling(place, places, random).text();
  const int64_t value = awkward_integer(random);
  std::memcpy(&bytes[random() % (bytes.size() / sizeof(value)) * sizeof(value)], &value,
              sizeof(value));
  return bytes;
}

void change(const Place& place, const std::vector<Place>& places, std::mt19937& random) {
  using google::protobuf::Reflection;
  using Limits = std::numeric_limits<float>;
  constexpr float kFloats[] = {0, -1, 0.5F, 1e-40F, 1e30F, Limits::infinity(), Limits::quiet_NaN()};
  switch (place.field->cpp_type()) {
    case FieldDescriptor::CPPTYPE_INT64:
      return place.set(&Reflection::SetInt64, &Reflection::SetRepeatedInt64,
                       awkward_integer(random));
    case FieldDescriptor::CPPTYPE_INT32:
      return place.set(&Reflection::SetInt32, &Reflection::SetRepeatedInt32,
                       static_cast<int32_t>(random() % 18));
    case FieldDescriptor::CPPTYPE_FLOAT:
      return place.set(&Reflection::SetFloat, &Reflection::SetRepeatedFloat,
                       any_of(kFloats, random));
    case FieldDescriptor::CPPTYPE_STRING: {
      std::string text = new_text(place, places, random);
      if (place.index < 0) return place.access().SetString(place.message, place.field, text);
      return place.access().SetRepeatedString(place.message, place.field, place.index, text);
    }
    case FieldDescriptor::CPPTYPE_MESSAGE:
      // Through bytes, since the one may hold the other.
      std::ignore = place.child()->ParseFromString(
          sibling(place, places, random).child()->SerializeAsString());
      return;
    default:
      return;
  }
}

// Gives the place of a new last value of a repeated field, if it is of a kind that models use.
Place append(Place place) {
  const int index = place.access().FieldSize(*place.message, place.field);
  switch (place.field->cpp_type()) {
    case FieldDescriptor::CPPTYPE_INT64:
      place.access().AddInt64(place.message, place.field, 0);
      break;
    case FieldDescriptor::CPPTYPE_STRING:
      place.access().AddString(place.message, place.field, std::string());
      break;
    case FieldDescriptor::CPPTYPE_MESSAGE:
      place.access().AddMessage(place.message, place.field);
      break;
    default:
      return place;
  }
  place.index = index;
  return place;
}

}  // namespace

std::string mutate_onnx(std::string_view input, std::mt19937& random) {
  ::ONNX_NAMESPACE::ModelProto model;
  std::vector<Place> places;
  if (model.ParseFromString(input)) collect(model, places);
  if (places.empty()) return std::string(input);
  const Place place = any_of(places, random);
  const uint32_t choice = random() % 8;
  if (choice == 0 && place.index < 0) {
    place.access().ClearField(place.message, place.field);
  } else if (choice == 0) {
    place.access().RemoveLast(place.message, place.field);
  } else {
    change(choice == 1 && place.index >= 0 ? append(place) : place, places, random);
  }
  return model.SerializeAsString();
}

}  // namespace revenant::fuzz
