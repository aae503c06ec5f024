# Writes the source that defines what core/report/embedded.h declares:  cmake -DFOLDER=... -DOUTPUT=... -P embed.cmake
set(source "#include \"core/report/embedded.h\"\n\nnamespace etscope::embedded {\n")
function(embed variable name)
    file(READ ${FOLDER}/${name} text)
    file(SHA256 ${FOLDER}/${name} hash)
    set(source "${source}const File ${variable} = {\"${name}\", R\"embedded(${text})embedded\", \"${hash}\"};\n" PARENT_SCOPE)
endfunction()

embed(pageScript report.js)
embed(pageStyle report.css)
embed(reproducer reproduce.py)
embed(numpyOps numpy_ops.py)
file(WRITE ${OUTPUT} "${source}}\n")
