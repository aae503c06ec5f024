#include <iostream>

#include "app/cli/command.h"
#include "core/report/reference.h"

namespace etscope {
namespace {

class ReferenceCommand : public Command {
public:
    ReferenceCommand() : Command("reference", "List the fields of JSON, the codes, the known ops and the limits") {}

    void declare(const Flags& flags) override {
        flags.choice("TOPIC", topics_, "Only this topic", [this](const std::string& topic) { topic_ = topic; });
    }

    int run() override {
        std::cout << referenceText(topic_);
        return finish("");
    }

private:
    const std::vector<std::string_view> topics_ = referenceTopics();
    std::string topic_;
};

}  // namespace

std::unique_ptr<Command> referenceCommand() {
    return std::make_unique<ReferenceCommand>();
}

}  // namespace etscope
