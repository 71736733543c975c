package dev.carpool.session;

import dev.carpool.protocol.Messages;
import java.io.ByteArrayOutputStream;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.stream.IntStream;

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

  /** Maps an error's position in the applied text, in characters from 1, back to the original. */
  public int originalPosition(int position, boolean utf8) {
    int shift = 0;
    for (Edit edit : edits) {
      int start = characters(edit.start, utf8);
      if (position - shift <= start + edit.text.length()) {
        return Math.min(position - shift, start + 1);
      }
      shift += edit.text.length() - (edit.end - edit.start);
    }
    return position - shift;
  }

  private int characters(int bytes, boolean utf8) {
    return (int) IntStream.range(0, bytes).filter(at -> !utf8 || (text[at] & 0xc0) != 0x80).count();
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
