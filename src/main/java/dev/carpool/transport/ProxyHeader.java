package dev.carpool.transport;

import io.netty.channel.ChannelHandlerContext;
import io.netty.channel.SimpleChannelInboundHandler;
import io.netty.handler.codec.haproxy.HAProxyMessage;
import io.netty.handler.codec.haproxy.HAProxyMessageDecoder;
import io.netty.handler.codec.haproxy.HAProxyProxiedProtocol.AddressFamily;
import io.netty.util.NetUtil;
import io.vertx.core.Future;
import io.vertx.core.Promise;
import java.net.InetSocketAddress;
import java.net.ProtocolException;
import java.net.SocketAddress;

/** Reads a PROXY protocol header, version 1 or 2. Owned by the channel's event loop. */
public final class ProxyHeader extends SimpleChannelInboundHandler<HAProxyMessage> {
  private static final int MAX_TLV_BYTES = 4096;

  private final Promise<SocketAddress> source = Promise.promise();

  private ProxyHeader() {}

  /**
   * The client's address as the proxy states it, or the proxy's own for its health checks. The
   * header is required: were it optional, a proxy that sends none would let clients forge one.
   */
  public static Future<SocketAddress> read(Handshake handshake) {
    return handshake
        .peek()
        .compose(
            first -> {
              if (first != 'P' && first != '\r') {
                return Future.failedFuture(
                    new ProtocolException(
                        "this peer is listed in proxy_protocol_from but sent no PROXY header"));
              }
              ProxyHeader header = new ProxyHeader();
              handshake.interpose(new HAProxyMessageDecoder(MAX_TLV_BYTES), header);
              return header.source.future();
            });
  }

  @Override
  protected void channelRead0(ChannelHandlerContext ctx, HAProxyMessage header) {
    ctx.pipeline().remove(this);
    AddressFamily family = header.proxiedProtocol().addressFamily();
    source.tryComplete(
        family == AddressFamily.AF_IPv4 || family == AddressFamily.AF_IPv6
            ? new InetSocketAddress(
                NetUtil.createInetAddressFromIpAddressString(header.sourceAddress()),
                header.sourcePort())
            : ctx.channel().remoteAddress());
  }

  @Override
  public void exceptionCaught(ChannelHandlerContext ctx, Throwable cause) {
    // The decoder's message quotes the input, which may be a misdirected password.
    source.tryFail(new ProtocolException("invalid PROXY header"));
  }
}
