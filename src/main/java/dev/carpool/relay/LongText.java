package dev.carpool.relay;

import dev.carpool.protocol.ClientMessage;
import dev.carpool.protocol.Messages;
import dev.carpool.sql.Analysis;
import dev.carpool.sql.Analyzer;
import dev.carpool.sql.Dialect;
import dev.carpool.transport.Loop;
import io.netty.buffer.ByteBufUtil;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executor;
import java.util.concurrent.Executors;
import org.jspecify.annotations.Nullable;

/**
 * Has the long Query or Parse at the head of a client's inbox analyzed off the event loop. The
 * process has one thread for this, and a text is copied only when its turn comes, so one text at a
 * time takes heap. Belongs to the client's event loop.
 */
final class LongText {
  private static final int MIN_BYTES = 64 * 1024;

  private static final Executor WORKER =
      Executors.newSingleThreadExecutor(
          task -> {
            Thread thread = new Thread(task, "carpool-analysis");
            thread.setDaemon(true);
            return thread;
          });

  private final RequestReader requests;
  private final Loop loop;
  private final Runnable onDone;
  private @Nullable Job job;

  LongText(RequestReader requests, Loop loop, Runnable onDone) {
    this.requests = requests;
    this.loop = loop;
    this.onDone = onDone;
  }

  /** Whether the present message is one to be analyzed here. */
  boolean applies() {
    return requests.length() > MIN_BYTES
        && (requests.type() == ClientMessage.QUERY || requests.type() == ClientMessage.PARSE)
        && !requests.isOversized();
  }

  /** Starts the present message's analysis if need be, and says whether it is still awaited. */
  boolean await(Dialect dialect) {
    if (job == null || !job.dialect.equals(dialect)) {
      int start = textStart();
      int length = Messages.stringEnd(requests.in(), start, requests.end()) - start;
      job = new Job(dialect, start - requests.body(), length);
      WORKER.execute(job);
    }
    return isAwaited();
  }

  boolean isAwaited() {
    return job != null && job.analysis == null;
  }

  /** The present message's analysis, if it was made here. */
  @Nullable Analysis analysis() {
    return job == null ? null : job.analysis;
  }

  /** Where the present message's SQL starts. */
  int textStart() {
    int body = requests.body();
    return requests.type() == ClientMessage.QUERY
        ? body
        : Messages.stringEnd(requests.in(), body, requests.end()) + 1;
  }

  /** The message may no longer be at the head of the inbox. */
  void forget() {
    job = null;
  }

  /** Only {@link #run} is on the worker. */
  private final class Job implements Runnable {
    private final Dialect dialect;
    private final int offset;
    private final int length;
    private @Nullable Analysis analysis;

    Job(Dialect dialect, int offset, int length) {
      this.dialect = dialect;
      this.offset = offset;
      this.length = length;
    }

    @Override
    public void run() {
      Analysis result = Analyzer.unread();
      try {
        byte[] text = CompletableFuture.supplyAsync(this::copy, loop::execute).join();
        result = Analyzer.longText(text, dialect);
      } finally {
        Analysis outcome = result;
        loop.after(0, () -> finish(outcome));
      }
    }

    private byte[] copy() {
      return job == this
          ? ByteBufUtil.getBytes(requests.in(), requests.body() + offset, length)
          : new byte[0];
    }

    private void finish(Analysis outcome) {
      if (job == this) {
        analysis = outcome;
        onDone.run();
      }
    }
  }
}
