package dev.carpool.transport;

import dev.carpool.memory.MemoryBudget;
import io.netty.buffer.ByteBuf;
import io.netty.buffer.ByteBufAllocator;
import io.netty.channel.AdaptiveRecvByteBufAllocator;
import io.netty.channel.Channel;
import io.netty.util.UncheckedBooleanSupplier;
import java.util.function.IntSupplier;

/**
 * The size of each read from one socket. Large results and COPY take fewer system calls with reads
 * above Netty's 64 KB, but every socket's next read must fit in what memory is left.
 */
public final class ReadSizes extends AdaptiveRecvByteBufAllocator {
  private IntSupplier limit = () -> MemoryBudget.READ_BYTES;

  ReadSizes() {
    super(512, 2048, MemoryBudget.READ_BYTES);
    maxMessagesPerRead(4);
  }

  /** Bounds a socket's reads from now on. Call it on the socket's event loop. */
  public static void limit(Channel channel, IntSupplier limit) {
    if (channel.config().getRecvByteBufAllocator() instanceof ReadSizes sizes) {
      sizes.limit = limit;
    }
  }

  @Override
  public ExtendedHandle newHandle() {
    return new Bounded((ExtendedHandle) super.newHandle());
  }

  private final class Bounded extends DelegatingHandle implements ExtendedHandle {
    private final ExtendedHandle adaptive;

    Bounded(ExtendedHandle adaptive) {
      super(adaptive);
      this.adaptive = adaptive;
    }

    @Override
    public int guess() {
      return Math.min(adaptive.guess(), limit.getAsInt());
    }

    @Override
    public ByteBuf allocate(ByteBufAllocator allocator) {
      return allocator.ioBuffer(guess());
    }

    @Override
    public boolean continueReading(UncheckedBooleanSupplier maybeMore) {
      return adaptive.continueReading(maybeMore);
    }
  }
}
