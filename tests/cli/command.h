// Runs the built command, as a user would.
#pragma once

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <sstream>

#include "revenant/tests/weights/scratch.h"
#include "revenant/weights/tensor_file.h"

namespace revenant::test {

struct Outcome {
  int status = -1;  // Stays so if a signal ended it.
  std::string out;
  std::string err;
};

class Command : public testing::Test {
 protected:
  // The words are separated by spaces. "@name" is that file in the scratch folder.
  Outcome revenant(const std::string& line) const {
    std::vector<std::string> words = {"cli/revenant"};
    std::istringstream stream(line);
    for (std::string word; stream >> word;) {
      const size_t mark = word.find('@');
      words.push_back(
          mark == std::string::npos ? word : word.substr(0, mark) + files / word.substr(mark + 1));
    }
    std::vector<char*> arguments;
    arguments.reserve(words.size() + 1);
    for (std::string& word : words) arguments.push_back(word.data());
    arguments.push_back(nullptr);

    const Scratch logs;
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, (logs / "out").c_str(),
                                     O_WRONLY | O_CREAT, 0600);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, (logs / "err").c_str(),
                                     O_WRONLY | O_CREAT, 0600);
    pid_t child = 0;
    int status = -1;
    if (posix_spawn(&child, arguments[0], &actions, nullptr, arguments.data(), environ) == 0)
      waitpid(child, &status, 0);
    posix_spawn_file_actions_destroy(&actions);
    return {WIFEXITED(status) ? WEXITSTATUS(status) : -1, read_file(logs / "out"),
            read_file(logs / "err")};
  }

  // Expects success.
  Outcome done(const std::string& line) const {
    Outcome outcome = revenant(line);
    EXPECT_EQ(outcome.status, 0) << line << '\n' << outcome.err;
    return outcome;
  }

  // Expects this status and no new file, and gives the message.
  std::string refused(const std::string& line, int status = 1) const {
    const std::set<std::string> before = files.names();
    const Outcome outcome = revenant(line);
    EXPECT_EQ(outcome.status, status) << line << '\n' << outcome.err;
    EXPECT_EQ(files.names(), before);
    return outcome.err;
  }

  void write(const std::string& name, const NamedTensors& tensors) const {
    save_tensors(tensors, files / name);
  }

  void expect_file(const std::string& name, const NamedTensors& expected,
                   double tolerance = 1e-5) const {
    const NamedTensors actual = load_tensors(files / name);
    ASSERT_EQ(names_of(actual), names_of(expected));
    for (const auto& [key, tensor] : expected) {
      EXPECT_EQ(at(actual, key).dtype(), tensor.dtype()) << key;
      EXPECT_LE(max_abs_difference(at(actual, key), tensor), tolerance) << key;
    }
  }

  Scratch files;
};

}  // namespace revenant::test
