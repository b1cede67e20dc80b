//! Fuzz targets: each parser, with checks of what it makes of any bytes.
