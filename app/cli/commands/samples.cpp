#include <iostream>

#include "app/cli/command.h"
#include "core/base/error.h"
#include "core/base/process.h"
#include "core/base/text.h"

namespace etscope {
namespace {

class SamplesCommand : public Command {
public:
    SamplesCommand() : Command("samples", "Copy the sample captures, which the manual's guides use, into a folder") {}

    void declare(const Flags& flags) override {
        flags.path("FOLDER", folder_, "Where to put them; a file that is already there is kept").required();
    }

    int run() override {
        const Path installed = ownProgram().parent_path().parent_path() / "share/etscope/sample";
        if (!isFolder(installed)) fail("The samples are not installed: there is no folder {}.", installed.string());
        createFolder(folder_);
        using enum std::filesystem::copy_options;
        std::error_code error;
        std::filesystem::copy(installed, folder_, recursive | skip_existing, error);
        if (error) fail("{}: the samples cannot be copied there: {}.", folder_.string(), error.message());
        std::cout << "The samples are in " << printable(std::filesystem::weakly_canonical(folder_, error).string())
                  << "\n";
        return finish("");
    }

private:
    Path folder_;
};

}  // namespace

std::unique_ptr<Command> samplesCommand() {
    return std::make_unique<SamplesCommand>();
}

}  // namespace etscope
