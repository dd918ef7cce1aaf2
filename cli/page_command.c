/* Runs one command for the page. lib/ipc/page_command.h says how it arrives. */
#include "lib/ipc/page_command.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "cli/arguments.h"
#include "lib/base/file.h"
#include "lib/os/fd.h"

struct input {
    int from, to;
    uint64_t left;
};

static bool read_exactly(int fd, void *out, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t got = read(fd, (char *)out + done, size - done);
        if (got <= 0 && (!got || errno != EINTR))
            return false;
        done += got > 0 ? (size_t)got : 0;
    }
    return true;
}

/* The command sees the end of its input only if all of it came. Otherwise a file that a closed
 * browser cut short would get its name. */
static void *pass_input(void *argument)
{
    static char block[LIMIT_CHUNK];
    struct input *input = argument;
    while (input->left) {
        size_t size = input->left < sizeof block ? (size_t)input->left : sizeof block;
        if (!read_exactly(input->from, block, size) || !file_write_all(input->to, block, size)) {
            kill(getpid(), SIGTERM);
            return NULL;
        }
        input->left -= size;
    }
    close(input->to);
    return NULL;
}

static bool replace_input(uint64_t size, struct error *error)
{
    static struct input input;
    int ends[2], from = dup(STDIN_FILENO);
    if (from < 0 || !fd_pipe(ends) || dup2(ends[0], STDIN_FILENO) < 0)
        return error_system(error, "cannot make a pipe");
    close(ends[0]);
    input = (struct input){from, ends[1], size};
    pthread_t thread;
    errno = pthread_create(&thread, NULL, pass_input, &input);
    if (errno)
        return error_system(error, "cannot start a thread");
    pthread_detach(thread);
    return true;
}

static bool read_words(struct invocation *self, size_t size, int *count, char ***words)
{
    char *text = arena_alloc(&self->arena, size + 1);
    if (!read_exactly(STDIN_FILENO, text, size))
        return false;
    *count = 0;
    for (size_t at = 0; at < size; at += strlen(text + at) + 1)
        ++*count;
    *words = (char **)arena_alloc(&self->arena, ((size_t)*count + 1) * sizeof **words);
    for (size_t at = 0, i = 0; at < size; at += strlen(text + at) + 1)
        (*words)[i++] = text + at;
    return true;
}

static bool run(struct invocation *self)
{
    struct page_command_header header;
    struct arguments common;
    int count;
    char **words;
    fd_close_from(STDERR_FILENO + 1);
    if (isatty(STDIN_FILENO) || !read_exactly(STDIN_FILENO, &header, sizeof header) ||
        header.word_bytes > PAGE_COMMAND_WORD_BYTES ||
        !read_words(self, (size_t)header.word_bytes, &count, &words))
        return error_set(&self->error, FAULT_USAGE, "only `fourwire ui` runs this command");
    self->command = NULL;
    if (!replace_input(header.input_bytes, &self->error) ||
        !arguments_parse(self, count, words, &common))
        return false;
    if (!self->command || common.help || common.version)
        return error_set(&self->error, FAULT_USAGE, "the page named no command");
    return self->command->run(self);
}

const struct command command_page_command = {
    .name = PAGE_COMMAND,
    .summary = "Run a command for the page",
    .hidden = true,
    .run = run,
};
