#include "proto/survey.h"

#include <string.h>

size_t survey_path_put(struct survey_path *last, const char *path)
{
    size_t shared = 0;
    while (shared < last->length && last->text[shared] == path[shared])
        shared++;
    survey_path_take(last, shared, path + shared);
    return shared;
}

bool survey_path_take(struct survey_path *last, uint64_t shared, const char *rest)
{
    size_t length = strlen(rest);
    if (shared > last->length || length > LIMIT_PATH - shared)
        return false;
    memcpy(last->text + shared, rest, length + 1);
    last->length = shared + length;
    return true;
}
