package dev.carpool.session;

import static java.nio.charset.StandardCharsets.ISO_8859_1;

import io.netty.buffer.ByteBuf;
import io.netty.buffer.Unpooled;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;

/** Edits to a client's SQL text, by offsets into the original. Edits must not overlap. */
public final class Rewrite {
  private record Edit(int start, int end, String text) {}

  /** Where an edit was made, and the length of what it put there. */
  private record Place(int start, int utf8Start, int removed, int added) {}

  private final ArrayList<Edit> edits = new ArrayList<>();
  private byte[] text;
  private List<Place> places = List.of();
  private int length;

  public Rewrite(byte[] text) {
    this.text = text;
    length = text.length;
  }

  byte[] text() {
    return text;
  }

  public void replace(int start, int end, String wire) {
    edits.add(new Edit(start, end, wire));
    length += wire.length() - (end - start);
  }

  public boolean isEmpty() {
    return edits.isEmpty();
  }

  /** Maps an error's position in the applied text, in characters from 1, back to the original. */
  public int originalPosition(int position, boolean utf8) {
    int shift = 0;
    for (Place place : places) {
      int start = utf8 ? place.utf8Start : place.start;
      if (position - shift <= start + place.added) {
        return Math.min(position - shift, start + 1);
      }
      shift += place.added - place.removed;
    }
    return position - shift;
  }

  public byte[] apply() {
    byte[] result = new byte[length];
    writeTo(Unpooled.wrappedBuffer(result).clear());
    return result;
  }

  /** Appends the edited text. The caller releases the buffer. */
  public void writeTo(ByteBuf out) {
    edits.sort(Comparator.comparingInt(Edit::start));
    places = new ArrayList<>(edits.size());
    out.ensureWritable(length);
    int at = 0;
    int counted = 0;
    int characters = 0;
    for (Edit edit : edits) {
      for (; counted < edit.start; counted++) {
        characters += (text[counted] & 0xc0) == 0x80 ? 0 : 1;
      }
      places.add(new Place(edit.start, characters, edit.end - edit.start, edit.text.length()));
      out.writeBytes(text, at, edit.start - at).writeBytes(edit.text.getBytes(ISO_8859_1));
      at = edit.end;
    }
    out.writeBytes(text, at, text.length - at);
  }

  /** Lets go of all but what {@link #originalPosition} needs. */
  public void dropText() {
    text = new byte[0];
    edits.clear();
    edits.trimToSize();
  }
}
