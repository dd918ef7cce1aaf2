#include "ui/assets.h"

#define EMBED(symbol, path)                       \
    __asm__(".pushsection .rodata\n"              \
            ".globl " #symbol "\n"                \
            ".hidden " #symbol "\n" #symbol ":\n" \
            ".incbin \"" path "\"\n"              \
            ".byte 0\n"                           \
            ".popsection\n")

EMBED(assets_html, "ui/page/index.html");
EMBED(assets_css, "ui/page/page.css");
EMBED(assets_js, "ui/page/page.js");
