#pragma once

#include "core/capture/capture.h"

// The tensors that a user gives as a method's inputs, or as what a device made of them.
namespace etscope {

/// One array of a file, or a file of raw bytes.
struct GivenArray {
    FileHandle file;
    std::string member;  ///< of a .npz
    Tensor tensor;       ///< not known for raw bytes

    std::string name() const { return file->path().string() + (member.empty() ? "" : ", at " + member); }
};

enum class Port : std::uint8_t { Input, Output };

/// Whether the name of a file or an array says that it is that, as "input0.npy" and "out_1.bin" do.
bool isNamedAs(Port port, std::string_view name);
/// Whether a file has the ending of one that holds tensors.
bool isTensorFile(const Path& file);
/// The files that paths stand for. A folder stands for its tensors, and then for those of its folders, without those
/// that are named as the other port. Throws an Error for a folder with none.
std::vector<Path> tensorFilesIn(const std::vector<Path>& paths, Port port);
/// The arrays of a file, in the order in which they were saved. Throws an Error that names the file and the cause.
std::vector<GivenArray> arraysIn(const FileHandle& file, Port port, Findings& findings);

/// The one shape within a bound that has that many elements. Nothing if several could.
std::optional<Shape> onlyShapeOf(std::int64_t count, const Tensor& bound);
/// The tensor that an array is, or the several that lie along a first axis of their own or along the batch.
/// Throws an Error that gives the cause.
std::vector<Tensor> tensorsIn(const GivenArray& array, const ProgramValue& planned, Port port);

}  // namespace etscope
