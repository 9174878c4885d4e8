/* A model of AMX, which aborts where the CPU would fault. Unlike the real tile loads and stores,
 * these are seen by AddressSanitizer. */
#undef NDEBUG
#include <assert.h>

enum { TILE_COUNT = 8, MAX_TILE_ROWS = 16, MAX_TILE_ROW_BYTES = 64 };

static _Thread_local struct {
    uint8_t palette, start_row, reserved[14];
    uint16_t row_bytes[16];
    uint8_t rows[16];
} tile_config;

static _Thread_local __m512i tile_data[TILE_COUNT][MAX_TILE_ROWS];

static void _tile_storeconfig(void *to) { memcpy(to, &tile_config, sizeof tile_config); }

static void _tile_loadconfig(const void *from) {
    memcpy(&tile_config, from, sizeof tile_config);
    assert(tile_config.palette == 1 && tile_config.start_row == 0);
    for (size_t i = 0; i < sizeof tile_config.reserved; i++) assert(!tile_config.reserved[i]);
    for (int tile = 0; tile < 16; tile++) {
        int rows = tile_config.rows[tile], row_bytes = tile_config.row_bytes[tile];
        assert(rows <= (tile < TILE_COUNT ? MAX_TILE_ROWS : 0) && row_bytes <= MAX_TILE_ROW_BYTES);
        assert(!rows == !row_bytes);
    }
    memset(tile_data, 0, sizeof tile_data);
}

static int configured_rows(int tile) {
    assert(tile_config.palette == 1 && 0 <= tile && tile < TILE_COUNT);
    assert(tile_config.rows[tile] && tile_config.row_bytes[tile] % 4 == 0);
    return tile_config.rows[tile];
}

static void _tile_zero(int tile) { memset(tile_data[tile], 0, configured_rows(tile) * MAX_TILE_ROW_BYTES); }

static void _tile_loadd(int tile, const void *from, size_t stride) {
    for (int r = 0, rows = configured_rows(tile); r < rows; r++)
        memcpy(&tile_data[tile][r], (const char *)from + r * stride, tile_config.row_bytes[tile]);
}

#define _tile_stream_loadd _tile_loadd

static void _tile_stored(int tile, void *to, size_t stride) {
    for (int r = 0, rows = configured_rows(tile); r < rows; r++)
        memcpy((char *)to + r * stride, &tile_data[tile][r], tile_config.row_bytes[tile]);
}

/* sums [m][n] += left [m][k] times right [k][n], counted in 32-bit words. */
static void require_product_shapes(int sums, int left, int right) {
    assert(sums != left && sums != right && left != right);
    assert(configured_rows(sums) == configured_rows(left));
    assert(tile_config.row_bytes[left] == 4 * configured_rows(right));
    assert(tile_config.row_bytes[sums] == tile_config.row_bytes[right]);
}

MODEL void _tile_dpbssd(int sums, int left, int right) {
    require_product_shapes(sums, left, right);
    for (int m = 0; m < tile_config.rows[sums]; m++) {
        u32s out = (u32s)tile_data[sums][m];
        i8s a = (i8s)tile_data[left][m];
        for (int k = 0; k < tile_config.rows[right]; k++) {
            i8s b = (i8s)tile_data[right][k];
            for (int i = 0; i < MAX_TILE_ROW_BYTES; i++) out[i / 4] += a[4 * k + i % 4] * b[i];
        }
        tile_data[sums][m] = (__m512i)out;
    }
}

/* The first and the second terms of the pairs are summed apart. */
MODEL void _tile_dpbf16ps(int sums, int left, int right) {
    require_product_shapes(sums, left, right);
    for (int m = 0; m < tile_config.rows[sums]; m++) {
        u32s a = (u32s)tile_data[left][m];
        f32s a_first = (f32s)(a << 16), a_second = (f32s)(a & 0xFFFF0000), first = {0}, second = {0};
        for (int k = 0; k < tile_config.rows[right]; k++) {
            u32s b = (u32s)tile_data[right][k];
            first += a_first[k] * (f32s)(b << 16);
            second += a_second[k] * (f32s)(b & 0xFFFF0000);
        }
        tile_data[sums][m] = (__m512i)((f32s)tile_data[sums][m] + (first + second));
    }
}
