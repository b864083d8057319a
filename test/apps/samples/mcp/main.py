from mcp.server.mcpserver import MCPServer


def add(a: int, b: int) -> int:
    return a + b


server = MCPServer("sums")
server.add_tool(add)
streamable = server.streamable_http_app(host="0.0.0.0")
sse = server.sse_app(host="0.0.0.0")
