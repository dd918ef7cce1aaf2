#include "cli/terminal.h"

#include <locale.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>
#include <wchar.h>

#define USUAL_COLUMNS 80

bool terminal_can_redraw(int fd)
{
    const char *kind = getenv("TERM");
    if (!isatty(fd) || (kind && strcmp(kind, "dumb") == 0))
        return false;
    /* A job in the background would draw over the shell's prompt. */
    pid_t foreground = tcgetpgrp(fd);
    return foreground <= 0 || foreground == getpgrp();
}

size_t terminal_columns(int fd)
{
    struct winsize size;
    return ioctl(fd, TIOCGWINSZ, &size) == 0 && size.ws_col ? size.ws_col : USUAL_COLUMNS;
}

size_t terminal_text_width(const char *text)
{
    static locale_t utf8;
    if (!utf8)
        utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
    locale_t before = uselocale(utf8);
    size_t width = 0;
    for (size_t left = strlen(text); left;) {
        wchar_t character;
        size_t length = mbrtowc(&character, text, left, &(mbstate_t){0});
        int columns = length <= left ? wcwidth(character) : 1;
        length = length <= left ? length : 1;
        width += columns < 0 ? 1 : (size_t)columns;
        text += length;
        left -= length;
    }
    uselocale(before);
    return width;
}
