// Writes the benchmarks' large inputs, and reads files as fast as they can be read:
//   bench_files events FOLDER COUNT             a timing dump
//   bench_files tensor FILE DTYPE BYTES SEED    seed 0 is the reference, and any other differs from it throughout
//   bench_files scores FILE SEED                the same for float32 [2048, 65536]
//   bench_files ops FOLDER COUNT ELEMENTS SEED  a capture of that many float32 ops, with no program
//   bench_files disturb FILE COPY               a debug buffer with a little noise in each float32
//   bench_files read FILE FILE                  each on a thread of its own

#include <fcntl.h>
#include <unistd.h>

#include <bit>
#include <ostream>
#include <thread>

#include "core/base/error.h"
#include "core/base/text.h"
#include "schema/etdump_generated.h"
#include "tests/support/data.h"
#include "tests/support/dump_builder.h"
#include "tests/support/seeded.h"

using namespace etscope;
using namespace etscope::test;

namespace {

/// Repeats the runs of a real timing dump until there are `events` events. As in the runtime's own dumps, each event
/// has its own copy of its name.
void writeLongDump(const Path& path, std::size_t events) {
    namespace wire = etscope::wire::dump;
    const FileHandle file = mapFile(capturePath("cnn-timing-a") / "etdump.etdp");
    const Dump source = readDump(file->bytes());
    const std::int64_t period = source.blocks.back().events.back().end - source.blocks.front().events.front().start;
    flatbuffers::FlatBufferBuilder builder;
    std::vector<flatbuffers::Offset<wire::Block>> blocks;
    for (std::size_t written = 0, next = 0; written < events; ++next) {
        const DumpBlock& block = source.blocks[next % source.blocks.size()];
        const auto lap = static_cast<std::int64_t>(next / source.blocks.size());
        if (lap > 0 && block.name != source.blocks.back().name) continue;  // the method is loaded once
        std::vector<flatbuffers::Offset<wire::Entry>> entries;
        for (const DumpEvent& event : block.events) {
            const auto span = wire::CreateSpanDirect(
                builder, source.names[event.name].c_str(), event.instruction == noInstruction ? -1 : 0,
                event.instruction, -1, nullptr, nullptr, event.start + lap * period, event.end + lap * period);
            entries.push_back(wire::CreateEntry(builder, span));
        }
        written += entries.size();
        blocks.push_back(wire::CreateBlockDirect(builder, block.name.c_str(), -1, nullptr, &entries));
    }
    wire::FinishSizePrefixedDumpBuffer(builder, wire::CreateDumpDirect(builder, 0, &blocks));
    writeFile(path, std::string_view(reinterpret_cast<const char*>(builder.GetBufferPointer()), builder.GetSize()));
}

/// Writes values of about 1, each a little off for a seed other than 0. They repeat after a prime number of them.
void writeValues(std::ostream& out, DType dtype, std::int64_t count, std::uint64_t seed) {
    Seeded values(0);
    Seeded noise(seed);
    std::string period;
    for (int i = 0; i < 1'000'003; ++i) {
        const auto value = static_cast<float>(values.normal() + (seed == 0 ? 0 : 0.05 * noise.normal()));
        const auto bits = std::bit_cast<std::uint32_t>(value);
        const std::uint32_t half =
            (bits >> 16U & 0x8000U) | ((std::max(bits & 0x7fffffffU, 113U << 23U) - (112U << 23U)) >> 13U);
        const std::uint32_t stored = dtype == DType::Float32    ? bits
                                     : dtype == DType::BFloat16 ? bits >> 16U
                                     : dtype == DType::Float16
                                         ? half
                                         : static_cast<std::uint32_t>(static_cast<int>(25 * value));
        period.append(reinterpret_cast<const char*>(&stored), sizeOf(dtype));
    }
    for (auto left = count * static_cast<std::int64_t>(sizeOf(dtype)); left > 0; left -= std::ssize(period))
        out.write(period.data(), std::min(left, std::ssize(period)));
}

/// NumPy has no bfloat16, so all are written as .safetensors.
void writeTensor(const Path& path, const std::string& code, std::int64_t bytes, std::uint64_t seed,
                 bool asRows = false) {
    const DType dtype = code == "F32"    ? DType::Float32
                        : code == "F16"  ? DType::Float16
                        : code == "BF16" ? DType::BFloat16
                                         : DType::Int8;
    const std::int64_t count = bytes / static_cast<std::int64_t>(sizeOf(dtype));
    std::string header =
        fmt::format(R"({{"t":{{"dtype":"{}","shape":{},"data_offsets":[0,{}]}}}})", code,
                    formatList(asRows ? Shape{count / 65536, 65536} : Shape{1, 64, count / 65536, 1024}), bytes);
    header.resize(120, ' ');
    writeFile(path, [&](std::ostream& out) {
        out << std::string("\x78\0\0\0\0\0\0\0", 8) << header;
        writeValues(out, dtype, count, seed);
    });
}

void writeOps(const Path& folder, int ops, std::int64_t elements, std::uint64_t seed) {
    DumpBuilder dump;
    dump.block();
    const auto tensor = [&](int op) {
        return DumpBuilder::Reference{static_cast<int>(DType::Float32), {elements}, {1}, 4 * elements * op};
    };
    for (int op = 0; op < ops; ++op) dump.reference(op, tensor(op)).kernel(op, "add.out");
    dump.finishRun().reference(noInstruction, tensor(ops - 1)).save(folder);
    writeFile(folder / "debug_output.bin",
              [&](std::ostream& out) { writeValues(out, DType::Float32, ops * elements, seed); });
}

void disturb(const Path& from, const Path& to) {
    const FileHandle file = mapFile(from);
    std::string bytes(asText(file->bytes()));
    Seeded noise(1);
    for (std::size_t at = 0; at + 4 <= bytes.size(); at += 4) {
        const auto value = static_cast<float>(load<float>(&file->bytes()[at]) * (1 + 1e-2 * (noise.uniform() - 0.5)));
        std::memcpy(&bytes[at], &value, 4);
    }
    writeFile(to, bytes);
}

void readWhole(const char* path) {
    std::vector<char> chunk(1 << 18);
    const int file = ::open(path, O_RDONLY);
    while (::read(file, chunk.data(), chunk.size()) > 0) continue;
    ::close(file);
}

}  // namespace

int main(int argc, char** argv) {
    const std::vector<std::string> words(argv, argv + argc);
    const auto number = [&](int index) { return std::stoll(words.at(index)); };
    const std::string& job = words.at(1);
    if (job == "events") writeLongDump(Path(words.at(2)) / "etdump.etdp", number(3));
    if (job == "tensor") writeTensor(words.at(2), words.at(3), number(4), number(5));
    if (job == "scores") writeTensor(words.at(2), "F32", 1 << 29, number(3), true);
    if (job == "ops") writeOps(words.at(2), static_cast<int>(number(3)), number(4), number(5));
    if (job == "disturb") disturb(words.at(2), words.at(3));
    if (job == "read") {
        const std::jthread second(readWhole, words.at(3).c_str());
        readWhole(words.at(2).c_str());
    }
}
