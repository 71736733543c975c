package dev.carpool.session;

import dev.carpool.protocol.Messages;
import java.io.ByteArrayOutputStream;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;

/** Edits to a client's SQL text, by offsets into the original. Edits must not overlap. */
public final class Rewrite {
  private record Edit(int start, int end, String text) {}

  private final byte[] text;
  private final List<Edit> edits = new ArrayList<>();

  public Rewrite(byte[] text) {
    this.text = text;
  }

  byte[] text() {
    return text;
  }

  public void replace(int start, int end, String wire) {
    edits.add(new Edit(start, end, wire));
  }

  public boolean isEmpty() {
    return edits.isEmpty();
  }

  public byte[] apply() {
    edits.sort(Comparator.comparingInt(Edit::start));
    ByteArrayOutputStream out = new ByteArrayOutputStream();
    int at = 0;
    for (Edit edit : edits) {
      out.write(text, at, edit.start - at);
      out.writeBytes(Messages.bytes(edit.text));
      at = edit.end;
    }
    out.write(text, at, text.length - at);
    return out.toByteArray();
  }
}
