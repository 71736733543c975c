package dev.carpool.session;

import static org.assertj.core.api.Assertions.assertThat;

import dev.carpool.protocol.Messages;
import org.junit.jupiter.api.Test;

class RewriteTest {
  @Test
  void editsUseTheOriginalOffsetsInWhateverOrderTheyCome() {
    Rewrite rewrite = new Rewrite(Messages.bytes("one two three"));
    rewrite.replace(13, 13, "!");
    rewrite.replace(4, 8, "");
    rewrite.replace(0, 3, "eleven");
    assertThat(Messages.wire(rewrite.apply())).isEqualTo("eleven three!");
  }

  @Test
  void bytesOfAnyEncodingSurvive() {
    Rewrite rewrite = new Rewrite(new byte[] {-1, 'x', -128});
    assertThat(rewrite.isEmpty()).isTrue();
    rewrite.replace(1, 2, Messages.wire(new byte[] {-23}));
    assertThat(rewrite.isEmpty()).isFalse();
    assertThat(rewrite.apply()).containsExactly(-1, -23, -128);
  }

  @Test
  void positionsAreMappedBackAfterTheTextIsDropped() {
    Rewrite rewrite = new Rewrite(new byte[] {-61, -87, 'a', 'b'});
    rewrite.replace(2, 2, "xyz");
    rewrite.apply();
    rewrite.dropText();
    assertThat(rewrite.originalPosition(6, true)).isEqualTo(3);
  }
}
