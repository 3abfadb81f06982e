// A plug-in with its own Revenant and its own model, behind one C function.
#include <array>
#include <cmath>

#include "revenant/runtime/session.h"

namespace models {
revenant::Program MODEL();  // Named by the build.
}

extern "C" __attribute__((visibility("default"))) float process(float sample) {
  static revenant::Session session = [] {
    revenant::Session made{revenant::Model(models::MODEL())};
    made.prepare();
    return made;
  }();
  std::array<float, 1> frame = {sample};
  return session.step({frame}, {frame}) == revenant::Status::kOk ? frame[0] : NAN;
}
