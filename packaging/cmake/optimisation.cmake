# Optimising is most of a build's time, so each target gets only as much as pays.

# Fused multiply-add would make sums depend on the instruction set. The others let the compiler vectorise simple loops, and
# change no result.
add_compile_options(-ffp-contract=off -fno-math-errno -fno-trapping-math $<$<CXX_COMPILER_ID:GNU>:-fvect-cost-model=dynamic>)

# For code that joins and words what others worked out. Clang 22 refuses headers that were precompiled at another level.
function(optimise_lightly target)
    if(CMAKE_CXX_COMPILER_ID STREQUAL GNU OR CMAKE_CXX_COMPILER_VERSION VERSION_LESS 20)
        target_compile_options(${target} PRIVATE $<$<CONFIG:Release>:-O1>)
    endif()
endfunction()
