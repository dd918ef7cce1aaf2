/* The files of ui/page/, as text built into the program. */
#pragma once

extern const char assets_html[], assets_css[], assets_js[];
