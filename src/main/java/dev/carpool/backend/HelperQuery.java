package dev.carpool.backend;

import dev.carpool.protocol.OwnReply;
import dev.carpool.protocol.Reply;
import dev.carpool.protocol.Sink;
import io.netty.buffer.ByteBuf;
import org.jspecify.annotations.Nullable;

/**
 * A statement of Carpool's own inside a client's batch, whose answer Carpool reads and whose error
 * the client gets. Used once, on the connection's event loop.
 */
public final class HelperQuery implements Reply {

  private final Reply reader;
  private final Reply helper;

  private HelperQuery(Reply reader, Reply helper) {
    this.reader = reader;
    this.helper = helper;
  }

  /** Adds a statement to the batch. The reader gets a subject only with the end of the Execute. */
  public static void run(ServerConnection server, String sql, Reply reader, Reply helper) {
    server.statements.runOnce(sql, new HelperQuery(reader, helper), reader);
  }

  /** Runs a command that no rollback undoes, and {@code record} once it has completed. */
  public static void command(ServerConnection server, String sql, Runnable record, Reply helper) {
    Reply reader =
        new OwnReply() {
          @Override
          public void ended(Outcome outcome, @Nullable Object subject) {
            if (subject != null && outcome == Outcome.COMPLETED) {
              record.run();
            }
          }
        };
    run(server, sql, reader, helper);
  }

  /** Adds a check for DDL, whose outcome the connection's {@link DdlWatch} gets. */
  public static void checkForDdl(ServerConnection server, Reply helper) {
    String sql = server.ddl.beginAhead();
    if (sql != null) {
      run(server, sql, server.ddl, helper);
    }
  }

  /** The same, cheaply, in a transaction that cannot have deallocated Carpool's statements. */
  public static void checkForDdlAgain(ServerConnection server, Reply helper) {
    String sql = server.ddl.begin(server.state.settings(), true);
    if (sql != null) {
      server.statements.runAside(sql, new HelperQuery(server.ddl, helper), server.ddl);
    }
  }

  @Override
  public @Nullable Sink sink(byte type) {
    return helper.sink(type);
  }

  @Override
  public boolean readsRows() {
    return true;
  }

  @Override
  public void read(byte type, ByteBuf in, int start, int end, @Nullable Object subject) {
    reader.read(type, in, start, end, null);
    helper.read(type, in, start, end, null);
  }

  @Override
  public void ended(Outcome outcome, @Nullable Object subject) {
    reader.ended(outcome, subject);
    helper.ended(outcome, null);
  }
}
