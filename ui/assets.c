#include "ui/assets.h"

#include <string.h>

#include "lib/base/memory.h"

#define HTML "text/html; charset=utf-8"
#define CSS "text/css; charset=utf-8"
#define JS "text/javascript; charset=utf-8"

static const unsigned char index_html[] = {
#include <page/index.html.bytes>
};
static const unsigned char page_css[] = {
#include <page/page.css.bytes>
};
static const unsigned char dom_js[] = {
#include <page/dom.js.bytes>
};
static const unsigned char format_js[] = {
#include <page/format.js.bytes>
};
static const unsigned char api_js[] = {
#include <page/api.js.bytes>
};
static const unsigned char state_js[] = {
#include <page/state.js.bytes>
};
static const unsigned char dialog_js[] = {
#include <page/dialog.js.bytes>
};
static const unsigned char list_js[] = {
#include <page/list.js.bytes>
};
static const unsigned char pane_js[] = {
#include <page/pane.js.bytes>
};
static const unsigned char copy_js[] = {
#include <page/copy.js.bytes>
};
static const unsigned char drop_js[] = {
#include <page/drop.js.bytes>
};
static const unsigned char files_js[] = {
#include <page/files.js.bytes>
};
static const unsigned char jobs_js[] = {
#include <page/jobs.js.bytes>
};
static const unsigned char schedules_js[] = {
#include <page/schedules.js.bytes>
};
static const unsigned char wires_js[] = {
#include <page/wires.js.bytes>
};
static const unsigned char machines_js[] = {
#include <page/machines.js.bytes>
};
static const unsigned char shares_js[] = {
#include <page/shares.js.bytes>
};
static const unsigned char trash_js[] = {
#include <page/trash.js.bytes>
};
static const unsigned char page_js[] = {
#include <page/page.js.bytes>
};

static const struct asset assets[] = {
    {"/", HTML, index_html, sizeof index_html},
    {"/page.css", CSS, page_css, sizeof page_css},
    {"/dom.js", JS, dom_js, sizeof dom_js},
    {"/format.js", JS, format_js, sizeof format_js},
    {"/api.js", JS, api_js, sizeof api_js},
    {"/state.js", JS, state_js, sizeof state_js},
    {"/dialog.js", JS, dialog_js, sizeof dialog_js},
    {"/list.js", JS, list_js, sizeof list_js},
    {"/pane.js", JS, pane_js, sizeof pane_js},
    {"/copy.js", JS, copy_js, sizeof copy_js},
    {"/drop.js", JS, drop_js, sizeof drop_js},
    {"/files.js", JS, files_js, sizeof files_js},
    {"/jobs.js", JS, jobs_js, sizeof jobs_js},
    {"/schedules.js", JS, schedules_js, sizeof schedules_js},
    {"/wires.js", JS, wires_js, sizeof wires_js},
    {"/machines.js", JS, machines_js, sizeof machines_js},
    {"/shares.js", JS, shares_js, sizeof shares_js},
    {"/trash.js", JS, trash_js, sizeof trash_js},
    {"/page.js", JS, page_js, sizeof page_js},
};

const struct asset *assets_find(const char *path)
{
    for (size_t i = 0; i < COUNT_OF(assets); i++) {
        if (strcmp(assets[i].path, path) == 0)
            return &assets[i];
    }
    return NULL;
}
