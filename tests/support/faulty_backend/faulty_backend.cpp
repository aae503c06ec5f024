// Stands in for Vulkan's backend in the runner, to go wrong as the variable FAULT says.
#include <executorch/runtime/backend/interface.h>

#include <unistd.h>
#include <csignal>
#include <cstdlib>
#include <fstream>
#include <iostream>
#include <string>

namespace {

namespace et = executorch::runtime;

class FaultyBackend : public et::BackendInterface {
public:
    bool is_available() const override { return true; }

    et::Result<et::DelegateHandle*> init(et::BackendInitContext&, et::FreeableBuffer*,
                                         et::ArrayRef<et::CompileSpec>) const override {
        return static_cast<et::DelegateHandle*>(nullptr);
    }

    /// The first run goes through, so that there is something to keep.
    et::Error execute(et::BackendExecutionContext&, et::DelegateHandle*, et::Span<et::EValue*>) const override {
        static int calls = 0;
        std::cout << "A backend may print anything.\n" << std::flush;
        if (++calls == 1) return et::Error::Ok;
        const std::string fault = std::getenv("FAULT");
        if (fault == "crash") std::raise(SIGSEGV);
        if (fault == "kill") std::raise(SIGKILL);
        if (fault == "exit") std::exit(EXIT_SUCCESS);
        if (fault == "hang") {
            std::ofstream(std::getenv("HANGING")) << "process " << ::getpid() << " hangs\n";
            while (true) ::pause();
        }
        return et::Error::Internal;
    }
};

FaultyBackend backend;
const et::Error registered = et::register_backend({"VulkanBackend", &backend});

}  // namespace
