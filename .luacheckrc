-- Envoy runs LuaJIT. Each file declares the constants that src/envoy/lua/builder.ts gives it.
std = "luajit"
max_line_length = 120
