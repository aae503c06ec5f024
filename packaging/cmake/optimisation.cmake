# Optimising is most of a build's time, so each target gets only as much as pays.

# Fused multiply-add would make sums depend on the instruction set. The others let the compiler vectorise simple loops, and
# change no result.
add_compile_options(-ffp-contract=off -fno-math-errno -fno-trapping-math $<$<CXX_COMPILER_ID:GNU>:-fvect-cost-model=dynamic>)

set(light_optimisation -O1)
if(CMAKE_CXX_COMPILER_ID STREQUAL Clang)
    if(CMAKE_CXX_COMPILER_VERSION VERSION_GREATER 19.99)
        set(light_optimisation)  # Clang 22 refuses headers that were precompiled at another level
    endif()
    # Even -O1 inlines a string's or a container's code at every use. With these it inlines little more than accessors.
    list(APPEND light_optimisation "SHELL:-mllvm -inline-threshold=25" "SHELL:-mllvm -inlinehint-threshold=25")
endif()

# For code that joins and words what others worked out.
function(optimise_lightly target)
    target_compile_options(${target} PRIVATE "$<$<CONFIG:Release>:${light_optimisation}>")
endfunction()
